"""Train a classifier on a project's reviews, and try it against the pack in use before it is adopted."""

import shutil
import zlib
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from spoorkit.core.errors import ConflictError, SpoorkitError
from spoorkit.core.options import DEFAULT_ENCODER, Effort
from spoorkit.core.reporter import Reporter
from spoorkit.formats.files import read_json, replacing
from spoorkit.jobs.models import resolve_model
from spoorkit.models import store
from spoorkit.models.labels import PackLabels
from spoorkit.models.manifest import ClassifierStage, DetectorStage
from spoorkit.models.pack import Pack, unpack
from spoorkit.project.store import Project, read_settings

CANDIDATE = "cache/candidate"
_TRIAL = "cache/candidate.json"
_ONE_IN, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 4, 5, 500


class Standing(BaseModel):
    model: str
    accuracy: float
    interval: tuple[float, float]
    by_label: dict[str, int]
    """How many of each label's pictures it got right."""


class Trial(BaseModel):
    current: Standing
    new: Standing
    held_out: dict[str, int]
    trained_on: int
    verdict: Literal["better", "worse", "unclear"]
    adopted_as: str | None = None


def retrain(project: Path, current: str, effort: Effort, reporter: Reporter) -> tuple[Trial, dict[str, str]]:
    """Also gives the files that could not be read."""
    from scipy.stats import binomtest

    from spoorkit.jobs.judging import Judging
    from spoorkit.jobs.reviewed import reviewed_classes
    from spoorkit.jobs.train_classifier import ClassifierPlan
    from spoorkit.train.recipe import Recipe
    from spoorkit.train.scores import share

    recipe, pack = Recipe(effort, 0, None, reporter), resolve_model(current, reporter)
    examples = reviewed_classes(project, recipe.notes)
    # By the day's own name, so that no earlier round's pack has learnt from what is held out in this one.
    rest = [one for one in examples if zlib.crc32(one.group.encode()) % _ONE_IN]
    # One picture of a label for each site and day, since a burst's frames are not separate tests.
    held_out = list(
        {(one.group, one.label): one for one in examples if not zlib.crc32(one.group.encode()) % _ONE_IN}.values()
    )
    held_out = held_out[:: 1 + len(held_out) // _MOST_HELD_OUT]
    if len(held_out) < _FEWEST_HELD_OUT or not rest:
        raise SpoorkitError(
            f"The {len(examples):,} reviewed pictures come from too few days and sites for a fair test. "
            "Review events from about twenty different days."
        )
    base = PackLabels(pack) if pack.stages(DetectorStage) else None
    refine = pack.manifest.task == "cameratrap" and any(not one.trained_here for one in pack.stages(ClassifierStage))
    (project / _TRIAL).unlink(missing_ok=True)
    if (project / CANDIDATE).exists():  # or the new pack might be put beside it, and the old one tried
        shutil.rmtree(project / CANDIDATE)
    ClassifierPlan(base, refine).train(rest, project / CANDIDATE, DEFAULT_ENCODER, recipe)

    packs = pack, Pack.open(project / CANDIDATE)
    guesses = [Judging(one, "auto", reporter, [], recipe.failures).guesses(held_out) for one in packs]
    both = [one for one in held_out if all(one in own for own in guesses)]
    hits = [[own[one].truth == own[one].label for one in both] for own in guesses]
    labels = sorted({one.label for one in both})

    def standing(model: Pack, right: list[bool]) -> Standing:
        score = share("", "", right, None)
        by_label = {
            label: sum(hit for hit, one in zip(right, both, strict=True) if one.label == label) for label in labels
        }
        return Standing(model=model.id, accuracy=score.value, interval=score.interval or (0, 1), by_label=by_label)

    gains, losses = (sum(hit and not other for hit, other in zip(*pair, strict=True)) for pair in (hits[::-1], hits))
    clear = gains != losses and binomtest(gains, gains + losses).pvalue < 0.05
    trial = Trial(
        current=standing(packs[0], hits[0]),
        new=standing(packs[1], hits[1]),
        held_out={label: sum(one.label == label for one in both) for label in labels},
        trained_on=len(rest),
        verdict="unclear" if not clear else "better" if gains > losses else "worse",
    )
    _save(project, trial)
    return trial, recipe.failures


def last_trial(project: Path) -> Trial | None:
    with suppress(SpoorkitError):
        return read_json(project / _TRIAL, Trial, "a trial")
    return None


def adopt(project: Project, pack_id: str, by: str) -> str:
    """Install the candidate `pack_id` under a new name, and return that. Cards added from now on use it.

    Raises ConflictError if the candidate has been adopted, or replaced by a newer one.
    """
    with project.write() as write:  # whose lock keeps two admins from installing it twice
        trial = last_trial(project.folder)
        if trial is None or trial.new.model != pack_id:
            raise ConflictError("Someone has trained again since you opened this page. Check the new result first.")
        if trial.adopted_as:
            raise ConflictError(f"Someone has adopted this pack already, as {trial.adopted_as}.")
        name = next(name for number in count(1) if not store.is_installed(name := f"reviews-{number}"))
        pack = store.install(lambda directory: unpack(project.folder / CANDIDATE, directory), name)
        write.save_settings(read_settings(write.db).model_copy(update={"model": name}))
        write.log(by, "adopt", pack.id)
        _save(project.folder, trial.model_copy(update={"adopted_as": name}))
    return name


def _save(project: Path, trial: Trial) -> None:
    with replacing(project / _TRIAL, keep_previous=False) as scratch:
        scratch.write_text(trial.model_dump_json(), "utf-8")
