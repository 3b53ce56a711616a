"""Fit a pose stage, scoring it on held-out pictures before it learns from those too."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.options import Viewpoint
from spoorkit.models.pose import MULTIPLE, PoseFinder
from spoorkit.train.nets.encoder import Encoder
from spoorkit.train.nets.pose_net import BATCH, PoseNet
from spoorkit.train.nets.tensors import as_network, export_network
from spoorkit.train.nets.tuning import Tuning, seeded
from spoorkit.train.pictures import decoded
from spoorkit.train.pose_findings import LEARNT_FROM, Placed, place
from spoorkit.train.pose_layout import lay_out
from spoorkit.train.pose_sets import Posed, PoseSet
from spoorkit.train.pose_views import Views
from spoorkit.train.recipe import TERA, Recipe
from spoorkit.train.splits import FOLDS, Indices, make_folds, numbered

_QUICK_WORK, _FULL_WORK = 6 * TERA, 30 * TERA
_VIEW_PIXELS = {"quick": 11_000, "full": 20_000}
_RATE, _SECOND_RATE, _SECOND_SHARE = 4e-3, 1.6e-3, 0.35
_MOST_SCORED = 200


@dataclass(frozen=True)
class FittedPose:
    finder: PoseFinder
    """The exported network, as torch runs it."""
    held_out: list[Placed]
    """Before the network had seen them."""
    facts: dict[str, str]


def fit_pose(labels: PoseSet, viewpoint: Viewpoint, encoder: Encoder, recipe: Recipe, graph: Path) -> FittedPose:
    layout = stage, mirrors = lay_out(labels, viewpoint, _VIEW_PIXELS[recipe.effort], graph.name)
    seeded(recipe.seed)
    network = PoseNet(encoder, len(stage.points))
    count, work_each = len(labels.pictures), 3 * BATCH * network.body.flops(stage.width * stage.height)
    seen = BATCH * recipe.steps(_QUICK_WORK, _FULL_WORK, work_each, count / BATCH)
    if seen < count:
        recipe.notes.append(f"There is time for {seen:,} of the {count:,} pictures. For all, give --epochs.")
    chosen = np.sort(recipe.random().permutation(count)[:seen])
    views = Views([labels.pictures[at] for at in chosen], layout, recipe)
    if len(views.pictures) < 2:
        raise SpoorkitError("A pose model needs two or more readable pictures with points, and should have 50 or more.")
    held_out, split = _hold_out(views.pictures, recipe)
    every = np.arange(len(views.pictures))
    what = "pose", encoder.digest, stage, views.keys, [one.animals.tobytes() for one in views.pictures]
    recipe.say_notes()

    def learn(tuning: Tuning, rows: Indices, share: float, rate: float) -> None:
        steps = math.ceil(share * seen / BATCH)
        network.learn(lambda random: views.draw(int(random.choice(rows)), random), steps, rate, tuning)

    first, second = Tuning.in_two_rounds(recipe, what)
    learn(first, np.setdiff1d(every, held_out), 1 - _SECOND_SHARE, _RATE)
    finder = PoseFinder(stage, as_network(network, ("maps",)))
    checked = [views.pictures[row] for row in held_out[:: math.ceil(len(held_out) / _MOST_SCORED)]]
    placed = [place(finder, one, pixels) for one, pixels in decoded(checked, recipe.failures)]
    # Twice over, so that they catch up with the others.
    learn(second, np.concatenate([every, held_out]), _SECOND_SHARE, _SECOND_RATE)
    graph.with_name(LEARNT_FROM).write_text("\n".join(views.keys), "ascii")
    export_network(network, ("maps",), 4 * MULTIPLE, graph, any_size=True)
    facts = {
        "Split": split,
        "Close view": f"{stage.width} x {stage.height} px, " + ("turned with the animal" if stage.turns else "upright"),
        "Mirrored": "yes" if mirrors else "no, since no names such as left_ear and right_ear pair the points",
        "Tuning": f"{seen / len(every):.0f} passes",
    }
    return FittedPose(finder, placed, facts)


def _hold_out(pictures: Sequence[Posed], recipe: Recipe) -> tuple[Indices, str]:
    """Neighbouring frames are near copies, so a fifth goes by whole videos, or else by the end of each."""
    groups = numbered([one.group for one in pictures])
    if np.bincount(groups).max() <= 1.5 * len(pictures) / FOLDS:
        folds = make_folds(np.zeros(len(groups), np.intp), groups, recipe.random())
        return np.flatnonzero(folds == folds.max()), "a fifth held out, by whole videos, folders or days"
    rows = [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]
    ends = np.concatenate([own[len(own) - round(len(own) / FOLDS) :] for own in rows])
    recipe.notes.append(
        "The pictures come from few videos or folders, so the scores are for the last frames of the same ones. "
        "Expect less on other animals and cameras."
    )
    return ends if len(ends) else rows[-1][-1:], "the last fifth of each video or folder held out"
