"""Pictures with keypoints in, a pose pack out."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from spoorkit.core.choices import check_choice
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.options import FINE_ENCODER, Effort, Viewpoint
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.core.words import listed
from spoorkit.formats.cells import name_key
from spoorkit.jobs.paths import is_project
from spoorkit.jobs.training import (
    Built,
    Trained,
    check_out,
    detector_pack,
    rechecking,
    train,
)
from spoorkit.media.frames import read_still
from spoorkit.models.manifest import DetectorStage, Stage
from spoorkit.models.pack import Pack
from spoorkit.models.pose import PoseFinder
from spoorkit.train.examples import Split
from spoorkit.train.packing import Draft, borrow
from spoorkit.train.pose_findings import pose_report
from spoorkit.train.pose_sets import PoseSet, read_pose_set
from spoorkit.train.recipe import Recipe

if TYPE_CHECKING:
    from spoorkit.train.nets.encoder import Encoder

_RECHECKED = 6


def train_pose(
    data: str | Path,
    out: str | Path,
    *,
    effort: Effort = "full",
    seed: int = 0,
    encoder: str | Sequence[str] = FINE_ENCODER,
    skeleton: str | None = None,
    viewpoint: Viewpoint = "auto",
    detector: str | Path | None = None,
    epochs: int | None = None,
    replace: bool = False,
    reporter: Reporter = SILENT,
) -> Trained:
    """Learn keypoints from DeepLabCut, COCO or T-LEAP labels, or from those placed in a project.

    `skeleton` names one of a project's sets of points. The pack gets `detector`'s detector, to find animals with.
    """
    recipe, out = Recipe(effort, seed, epochs, reporter), Path(out)
    check_choice("viewpoint", viewpoint, Viewpoint)
    check_out(out, replace, detector)
    labels = pose_labels(Path(data), "train", skeleton, recipe.notes)
    placed = np.any([np.isfinite(one.animals).any(axis=0) for one in labels.pictures], axis=0)
    if unused := [point for point, used in zip(labels.points, placed, strict=True) if not used]:
        recipe.notes.append(f"Left out, as never placed: {listed(unused)}.")
        labels = labels.with_points([point for point in labels.points if point not in unused])
    base = detector_pack(detector, reporter)
    return train(out, encoder, recipe, partial(_build, labels, viewpoint, base.pack if base else None, recipe))


def pose_labels(data: Path, split: Split, skeleton: str | Sequence[str] | None, notes: list[str]) -> PoseSet:
    """Of a project's skeletons, the one with that name, or with those points."""
    if is_project(data):
        from spoorkit.jobs.placed import placed_poses

        return placed_poses(data, skeleton, notes)
    return read_pose_set(data, split, notes)


def labels_to_score(data: Path, points: Sequence[str], notes: list[str]) -> PoseSet:
    """With the points of a pack, in its order."""
    labels = pose_labels(data, "test", points, notes)
    if not (shared := labels.with_points(points)).pictures:
        raise SpoorkitError(f"The pack has the points {listed(points)}, and the labels have {listed(labels.points)}.")
    if strange := [point for point in labels.points if name_key(point) not in map(name_key, points)]:
        notes.append(f"Not scored, as the pack lacks them: {listed(strange)}.")
    return shared


def _build(
    labels: PoseSet, viewpoint: Viewpoint, base: Pack | None, recipe: Recipe, encoder: Encoder, draft: Draft
) -> Built:
    from spoorkit.train.pose import fit_pose

    fitted = fit_pose(labels, viewpoint, encoder, recipe, draft.folder / "pose.onnx")
    stage = fitted.finder.stage
    summary = f"Scores on {len(fitted.held_out):,} held-out pictures. The pack has gone on to learn from them too."
    report = pose_report(f"Keypoints: {listed(stage.points, 4)}", summary, fitted.held_out, stage)
    report.facts = {"Encoder": encoder.name, "Pictures": f"{len(labels.pictures):,}"} | fitted.facts
    stages: dict[str, Stage] = {"detector": borrow(base, base.stage(DetectorStage), draft.folder)} if base else {}
    pack = draft.seal("pose", stages | {"pose": stage}, report, base)
    with rechecking(pack, report, recipe) as check:
        exported = PoseFinder.of(pack, check.engine)
        for picture, *_ in fitted.held_out[:_RECHECKED]:
            pixels = read_still(picture.media.location, picture.frame)
            with check.timed():
                window = exported.best(pixels).window
            ours, theirs = (finder.look(pixels, window) for finder in (exported, fitted.finder))
            check.differences.append(abs(ours.score - theirs.score))
    return Built(pack, report, check.seconds_each)
