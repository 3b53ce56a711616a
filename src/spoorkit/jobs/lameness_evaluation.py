"""How a lameness pack, and every other method, does on scored walks."""

import json
from collections.abc import Iterable
from dataclasses import replace as changed
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from spoorkit.core.errors import SpoorkitError
from spoorkit.formats.files import writing_text
from spoorkit.formats.history import remove_result
from spoorkit.gait.skeleton import read_naming
from spoorkit.jobs.lameness import UNLIKE, open_lameness
from spoorkit.jobs.scored_walks import Scoring, read_lessons
from spoorkit.models.pack import Pack
from spoorkit.train.lameness import NEEDS_TORCH
from spoorkit.train.lameness_findings import METHODS, Answers, comparison, cross_validated, lameness_report
from spoorkit.train.lameness_lessons import FEWEST_COWS, marks_of
from spoorkit.train.recipe import Recipe
from spoorkit.train.report import Report

COMPARISON = "comparison.json"


def evaluate_lameness(pack: Pack, data: Path, out: Path, scoring: Scoring, recipe: Recipe) -> Report:
    """The pack's scores on walks that are new to it, and every method's on five folds of all the walks."""
    stage, model = open_lameness(pack)
    scoring = changed(scoring, lame_from=stage.lame_from) if scoring.lame_from is None else scoring
    naming = read_naming(Path(scoring.skeleton)) if scoring.skeleton else stage.skeleton
    herd = read_lessons(data, scoring, naming, pack, False, recipe)
    lessons, title = herd.rows(np.isfinite(herd.scores)), f"Evaluation of {pack.manifest.name}"
    if unlike := model.norms.strangeness(lessons.evidence.details, int(lessons.cows.max()) + 1) > 1:
        recipe.notes.append(UNLIKE)
    # A cow that the pack learnt from would flatter it on her other walks too.
    met = np.isin(lessons.fingerprints, model.learnt_from)
    if not unlike:  # on another farm, the same number is another cow
        met |= np.isin(marks_of(name.encode() for name in lessons.names), model.learnt_from)
    met = np.isin(lessons.cows, lessons.cows[met])
    methods = [one for one in METHODS if recipe.full or one not in NEEDS_TORCH or (one == stage.method and met.all())]
    folded = {}
    if lessons.can_fold:
        with threadpool_limits(1):
            folded = cross_validated(lessons, methods, recipe)
            table, compared = comparison(lessons, folded, recipe.seed)
    if not met.all():
        unseen = lessons.rows(~met)
        report = lameness_report(title, f"Scores on {unseen.in_words()}.", unseen, Answers.of(model, unseen))
        if met.any():
            recipe.notes.append(f"The pack learnt from the cows of {met.sum():,} walks, so its scores leave those out.")
    elif folded:
        recipe.notes.append("The pack learnt from these cows, so the scores are its method's, on five folds by cow.")
        report = lameness_report(title, f"Scores on {lessons.in_words()}.", lessons, folded[stage.method])
    else:
        raise SpoorkitError("The pack learnt from these cows, and they are too few to fold. Give it other cows' walks.")
    if folded:
        report.tables.insert(0, table)
        figures = {
            method: {one.key: {"value": one.value, "interval": one.interval} for one in own}
            for method, own in compared.items()
        }
        with writing_text(out / COMPARISON) as stream:
            json.dump(figures, stream, indent=1)
        recipe.reporter.say(_as_text(table.title, [table.header, *table.rows]))
    else:
        remove_result(out / COMPARISON)
        recipe.notes.append(f"Comparing methods needs {FEWEST_COWS} or more lame cows, and as many sound ones.")
    recipe.finish()
    return report


def _as_text(title: str, rows: Iterable[Iterable[object]]) -> str:
    columns = [list(map(str, column)) for column in zip(*rows, strict=True)]
    padded = ([cell.ljust(max(map(len, column))) for cell in column] for column in columns)
    return "\n".join([title, *("  ".join(row).rstrip() for row in zip(*padded, strict=True))])
