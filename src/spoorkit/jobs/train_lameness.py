"""Scored walks in, a lameness pack out."""

from dataclasses import replace as changed
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from spoorkit.core.choices import check_choice
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.options import USUAL_WALK_COLUMNS, Effort, LamenessMethod, WalkColumns
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.formats.scratch import open_scratch_directory
from spoorkit.gait.model import LamenessModel
from spoorkit.gait.skeleton import read_naming
from spoorkit.jobs.lameness import open_lameness
from spoorkit.jobs.paths import StrPath
from spoorkit.jobs.scored_walks import Scoring, read_lessons
from spoorkit.jobs.training import (
    Built,
    Trained,
    check_out,
    deliver,
)
from spoorkit.models.manifest import DetectorStage, LamenessStage, PoseStage, Stage
from spoorkit.models.pack import Pack, unpack
from spoorkit.models.store import install, open_pack
from spoorkit.train.lameness import Fitter
from spoorkit.train.lameness_calibration import adapted
from spoorkit.train.lameness_findings import METHODS, by_folds, cross_validated, lameness_report
from spoorkit.train.lameness_lessons import FEWEST_COWS, Lessons
from spoorkit.train.packing import Draft, borrow
from spoorkit.train.recipe import Recipe
from spoorkit.train.report import Report
from spoorkit.train.splits import Mask

_FEWEST_UNSCORED = 10
"""Of walks, to learn a herd from with no scores."""


def train_lameness(
    data: StrPath,
    out: StrPath,
    *,
    scores: StrPath | None = None,
    lame_from: float | None = None,
    method: LamenessMethod = "default",
    calibrate: StrPath | None = None,
    pose: StrPath | None = None,
    columns: WalkColumns = USUAL_WALK_COLUMNS,
    skeleton: StrPath | None = None,
    fps: float | None = None,
    effort: Effort = "full",
    seed: int = 0,
    epochs: int | None = None,
    replace: bool = False,
    reporter: Reporter = SILENT,
) -> Trained:
    """Learn lameness from pose files or videos and a table of scores, or from a project's reviews.

    `calibrate` sets that pack for this herd instead, from a few scores or none. `k-means` needs no scores.
    `pose` is a pack whose keypoint stages are taken along, so that the new pack takes videos.
    """
    recipe, data, out = Recipe(effort, seed, epochs, reporter), Path(data), Path(out)
    check_out(out, replace, calibrate, pose)
    check_choice("method", method, LamenessMethod)
    base = open_pack(str(calibrate)) if calibrate else None
    base_stage, base_model = open_lameness(base) if base else (None, None)
    method = base_stage.method if base_stage else "traits" if method == "default" and not recipe.full else method
    poser = open_pack(str(pose)) if pose else base if base and base.stages(PoseStage) else None
    if poser:
        poser.stage(PoseStage)
    if lame_from is None and base_stage:
        lame_from = base_stage.lame_from
    naming = read_naming(Path(skeleton)) if skeleton else base_stage.skeleton if base_stage else {}
    optional = bool(base) or method == "k-means"
    herd = read_lessons(data, Scoring(scores, lame_from, columns, skeleton, fps), naming, poser, optional, recipe)
    with threadpool_limits(1):  # the arrays are so small that more threads only wait for each other
        if base and base_model:
            model, report = _calibrated(base, base_model, herd, recipe)
        else:
            model, report = _trained(method, herd, recipe)
    report.facts["Method"] = METHODS[method]
    if method == "k-means" and not base:
        lame_from = None
    elif base_stage and np.isnan(herd.scores).all():
        lame_from = base_stage.lame_from
    stage = LamenessStage(weights="lameness.npz", method=method, lame_from=lame_from, skeleton=dict(naming))

    def build(draft: Draft) -> Built:
        model.save(draft.folder / stage.weights)
        stages: dict[str, Stage] = {}
        if poser:
            borrowed: list[DetectorStage | PoseStage] = [*poser.stages(DetectorStage)[:1], poser.stage(PoseStage)]
            stages = {one.role: borrow(poser, one, draft.folder) for one in borrowed}
        return Built(draft.seal("lameness", stages | {"lameness": stage}, report, poser or base), report)

    return deliver(out, recipe, build)


def learn_from_reviews(project: Path, base: str | None, calibrate: bool, lame_from: float, reporter: Reporter) -> str:
    """Install a pack that has learnt from a project's scores, and say how it does. It keeps `base`'s pose stages."""
    poser = base if base and open_pack(base).stages(PoseStage) else None
    with open_scratch_directory(project) as scratch:
        options: dict[str, Any] = {"lame_from": lame_from, "pose": poser, "reporter": reporter}
        done = train_lameness(project, scratch / "herd", calibrate=base if calibrate else None, **options)
        digest = Pack.open(done.pack).manifest.hash
        pack = install(lambda folder: unpack(done.pack, folder), f"herd-{date.today()}-{digest[:6]}")
    shown = [f"{one.title}: {one.shown(one.value)}." for one in done.scores if one.key.startswith("accuracy")]
    held_out = " ".join(["On cows held out:", *shown]) if shown else "There were too few scores to check it by."
    return f"Installed as {pack.manifest.name}. {held_out} To use it, score the walks again."


def _trained(method: LamenessMethod, herd: Lessons, recipe: Recipe) -> tuple[LamenessModel, Report]:
    lessons = herd.rows(np.isfinite(herd.scores))
    if method == "k-means":
        _check_herd(herd)
        recipe.notes.append(
            "With no scores to learn from, k-means calls the worse-walking part of any herd lame, even of a sound "
            "one. Use it to rank cows for scoring."
        )
    elif not lessons.can_fold:
        lame, sound = lessons.cows_by_side
        raise SpoorkitError(
            f"Training needs {FEWEST_COWS} or more lame cows and as many sound ones. With --lame-from "
            f"{herd.lame_from:g} there are {lame} and {sound}. For fewer, --calibrate a pack."
        )
    taught = herd if method == "k-means" else lessons
    report = Report(f"Lameness, from {taught.in_words()}", "There were too few scores to check it by.", [])
    if lessons.can_fold:
        answers = cross_validated(lessons, [method], recipe)[method]
        summary = "Scores on five folds by cow. The pack itself has gone on to learn from all of them."
        report = lameness_report(report.title, summary, lessons, answers)
    return Fitter(taught, recipe, "All cows").fit(method), report


def _calibrated(base: Pack, model: LamenessModel, herd: Lessons, recipe: Recipe) -> tuple[LamenessModel, Report]:
    _check_herd(herd)
    scored = np.isfinite(herd.scores)
    lessons, title = herd.rows(scored), f"{base.manifest.name}, set for {herd.in_words()} with {scored.sum():,} scores"
    report = Report(title, "There were too few scores to check it by.", [])
    if not scored.any():
        recipe.notes.append("With no scores, an unlike herd is taken to be about as lame as the pack's own.")
    elif lessons.can_fold:

        def fit(kept: Mask, _: str) -> list[LamenessModel]:
            scores = herd.scores.copy()
            scores[np.flatnonzero(scored)[~kept]] = np.nan
            return [model, adapted(model, changed(herd, scores=scores))]

        before, after = by_folds(lessons, recipe.seed, fit)
        report = lameness_report(title, "Scores on five folds by cow.", lessons, after)
        right = float(np.mean((before.log_odds >= 0) == lessons.lame))
        report.scores.append(
            report.scores[0]._replace(
                key="accuracy_before", title="Right before calibration", value=right, interval=None
            )
        )
        if np.isin(lessons.fingerprints, model.learnt_from).any():
            recipe.notes.append(f"{base.manifest.name} has learnt from some of these walks, which flatters the scores.")
    return adapted(model, herd), report


def _check_herd(herd: Lessons) -> None:
    if len(set(herd.fingerprints)) < _FEWEST_UNSCORED:
        raise SpoorkitError(f"Learning what is usual in a herd needs {_FEWEST_UNSCORED} or more walks, scored or not.")
