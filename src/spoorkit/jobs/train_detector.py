"""Photos with boxes in, a detector pack out."""

from collections.abc import Sequence
from dataclasses import replace as changed
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from spoorkit.core.choices import check_choice
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.options import DEFAULT_ENCODER, FINE_ENCODER, Effort, Subject
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.core.words import listed
from spoorkit.formats.cells import tidy
from spoorkit.jobs import labelled
from spoorkit.jobs.paths import check_output
from spoorkit.jobs.training import Built, Trained, check_out, counts_in_words, rechecking, train
from spoorkit.media.frames import read_still
from spoorkit.models.detector import Detector
from spoorkit.train.box_sets import Scene
from spoorkit.train.findings import CONTACT_SHEET_SIGNATURE, box_report, write_contact_sheet
from spoorkit.train.packing import Draft
from spoorkit.train.recipe import Recipe

if TYPE_CHECKING:
    from spoorkit.train.nets.encoder import Encoder

_SMALL, _CROWDED = 0.1, 20
"""A box under this share of its image is small for a network that sees the whole image, or twice it in a crowd."""


def train_detector(
    data: str | Path,
    out: str | Path,
    *,
    effort: Effort = "full",
    seed: int = 0,
    encoder: str | Sequence[str] | None = None,
    tiles: bool | None = None,
    object_px: float | None = None,
    bands: Sequence[int] = (),
    gsd_cm: float | None = None,
    one_class: str | None = None,
    subject: Subject = "animal",
    epochs: int | None = None,
    replace: bool = False,
    reporter: Reporter = SILENT,
) -> Trained:
    """Learn to find things from boxes or points, or from the boxes reviewed in a project.

    Points, maps and small objects get a network that works in `tiles`. The options after that one are for it.
    """
    recipe, out = Recipe(effort, seed, epochs, reporter), Path(out)
    check_choice("subject", subject, Subject)
    check_out(out, replace)
    scenes = _checked(Path(data), out, recipe)
    if one_class and tidy(one_class):
        scenes = [changed(scene, boxes=[(tidy(one_class), box) for _, box in scene.boxes]) for scene in scenes]
    if _needs_tiles(scenes, tiles, bool(encoder)):
        from spoorkit.aerial.image import Reading  # the mapping libraries are slow to load
        from spoorkit.jobs.train_counter import CounterSettings, build_counter

        settings = CounterSettings(subject, Reading(bands, gsd_cm), object_px)
        return train(out, encoder or FINE_ENCODER, recipe, partial(build_counter, scenes, settings, recipe))
    if object_px or bands or gsd_cm:
        recipe.notes.append(
            "This detector sees whole photos, so --object-px, --bands and --gsd-cm do nothing. See --tiles."
        )
    return train(out, encoder or DEFAULT_ENCODER, recipe, partial(_build, scenes, subject, recipe))


def _needs_tiles(scenes: Sequence[Scene], asked: bool | None, has_own_encoder: bool) -> bool:
    sides = [max(box.width, box.height) for scene in scenes for _, box in scene.boxes]
    if not any(sides):
        if asked is False:
            raise SpoorkitError("Only the network that works in tiles can learn from points. Leave out --no-tiles.")
        return True
    if asked is not None or has_own_encoder:  # few encoders are fine enough for tiles
        return bool(asked)
    # Frames of video are side views, and a handful of images with many boxes are survey images.
    crowded = len(sides) > _CROWDED * sum(bool(scene.boxes) for scene in scenes)
    return all(scene.frame is None for scene in scenes) and bool(np.quantile(sides, 0.9) < _SMALL * (1 + crowded))


def check_boxes(data: str | Path, out: str | Path, *, reporter: Reporter = SILENT) -> list[str]:
    """What is wrong with the labels. They are drawn on a contact sheet beside where the pack `out` would go."""
    recipe = Recipe("quick", 0, None, reporter)
    _checked(Path(data), Path(out), recipe)
    return recipe.notes


def _checked(data: Path, out: Path, recipe: Recipe) -> list[Scene]:
    # A PDF, so that a sheet that lands among the photos is never taken for one.
    sheet = out.absolute().parent / f"{out.absolute().stem}-labels.pdf"
    check_output(sheet, CONTACT_SHEET_SIGNATURE)
    scenes = labelled.scenes(data, "train", recipe.notes)
    recipe.say_notes()
    write_contact_sheet(sheet, scenes)
    recipe.reporter.say(f"The labels are drawn in {sheet}. Look them over.")
    return scenes


def _build(scenes: list[Scene], subject: Subject, recipe: Recipe, encoder: Encoder, draft: Draft) -> Built:
    from spoorkit.train.detector import fit_detector

    fitted = fit_detector(scenes, encoder, recipe, draft.folder / "detector.onnx")
    stage = fitted.stage.model_copy(update={"subject": subject})
    summary = f"Scores on {len(fitted.held_out):,} held-out photos. The pack itself has gone on to learn from them too."
    report = box_report(f"Detector of {listed(stage.categories)}", summary, fitted.held_out, fitted.found, stage.trusts)
    boxes = counts_in_words(label for scene in scenes for label, _ in scene.boxes)
    report.facts = {"Encoder": encoder.name, "Boxes": boxes} | fitted.facts
    pack = draft.seal("detection", {"detector": stage}, report)
    with rechecking(pack, report, recipe) as check:
        detector = Detector(stage, check.engine.load(draft.folder / stage.graph, "fp32"))
        for scene, expected in zip(fitted.held_out, fitted.final_found, strict=False):
            pixels = read_still(scene.media.location, scene.frame, 2 * stage.long_side)
            with check.timed():
                found = detector(pixels)
            ours, theirs = (
                max((one.confidence for one in own), default=stage.min_confidence) for own in (found, expected)
            )
            check.differences.append(abs(ours - theirs))
    return Built(pack, report, check.seconds_each)
