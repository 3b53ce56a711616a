"""Overhead images with boxes or points in, a pack that counts out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from spoorkit.aerial.image import Reading
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.options import Subject
from spoorkit.core.words import listed
from spoorkit.jobs.training import Built, counts_in_words, rechecking
from spoorkit.media.raster import Photo
from spoorkit.models.detector import Detector
from spoorkit.train.box_sets import Scene
from spoorkit.train.count_scores import count_report
from spoorkit.train.packing import Draft
from spoorkit.train.recipe import Recipe

if TYPE_CHECKING:
    from spoorkit.train.nets.encoder import Encoder


@dataclass(frozen=True)
class CounterSettings:
    subject: Subject
    reading: Reading
    object_px: float | None
    """The size of the things that points mark."""

    def __post_init__(self) -> None:
        if self.object_px is not None and not 1 <= self.object_px <= 2000:
            raise SpoorkitError("An object's size is in pixels, from 1 to 2,000.")


def build_counter(
    scenes: Sequence[Scene], settings: CounterSettings, recipe: Recipe, encoder: Encoder, draft: Draft
) -> Built:
    from spoorkit.train.counter import fit_counter

    fitted = fit_counter(scenes, encoder, settings.reading, settings.object_px, recipe, draft.folder / "detector.onnx")
    stage = fitted.stage.model_copy(update={"subject": settings.subject})
    summary = "Scores on held-out images. The pack itself has gone on to learn from them too."
    report = count_report(f"Counter of {listed(stage.categories)}", summary, fitted.tallies, stage.categories)
    labels = counts_in_words(label for scene in scenes for label, _ in scene.boxes)
    report.facts = {"Encoder": encoder.name, "Labels": labels} | fitted.facts
    pack = draft.seal("detection", {"detector": stage}, report)
    with rechecking(pack, report, recipe) as check:
        exported = Detector(stage, check.engine.load(draft.folder / stage.graph, "fp32"))
        for block in fitted.samples:
            canvas = Photo(np.array(block.pixels)).scaled(1, 1)
            with check.timed():
                ours = exported.in_canvas(canvas).scores.max(initial=stage.min_confidence)
            theirs = fitted.final.in_canvas(canvas).scores.max(initial=stage.min_confidence)
            check.differences.append(abs(ours - theirs))
    return Built(pack, report, check.seconds_each)
