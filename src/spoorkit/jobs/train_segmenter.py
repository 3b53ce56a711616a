"""Images with masks in, a pack that finds trails out."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import cv2

from spoorkit.aerial.image import Reading
from spoorkit.core.options import FINE_ENCODER, Effort
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.jobs.training import (
    Built,
    Trained,
    check_out,
    rechecking,
    train,
)
from spoorkit.models.segmenter import Segmenter
from spoorkit.train.mask_scores import line_tolerance, mask_report
from spoorkit.train.mask_sets import read_mask_set
from spoorkit.train.packing import Draft
from spoorkit.train.recipe import Recipe

if TYPE_CHECKING:
    from spoorkit.train.nets.encoder import Encoder


def train_segmenter(
    data: str | Path,
    out: str | Path,
    *,
    effort: Effort = "full",
    seed: int = 0,
    encoder: str | Sequence[str] = FINE_ENCODER,
    bands: Sequence[int] = (),
    gsd_cm: float | None = None,
    epochs: int | None = None,
    replace: bool = False,
    reporter: Reporter = SILENT,
) -> Trained:
    """Learn to mark trails, roads or any one kind of ground, from the folders `images` and `masks` in `data`."""
    recipe, reading = Recipe(effort, seed, epochs, reporter), Reading(bands, gsd_cm, relief=True)
    check_out(Path(out), replace)
    masks = read_mask_set(Path(data), "train", recipe.notes, recipe.failures)

    def build(encoder: Encoder, draft: Draft) -> Built:
        from spoorkit.train.segmenter import fit_segmenter

        fitted = fit_segmenter(masks, encoder, reading, recipe, draft.folder / "segmenter.onnx")
        stage, summary = fitted.stage, "Scores on held-out images. The pack itself has gone on to learn from them too."
        tolerance = f"{line_tolerance(stage.width_px) / stage.resolution.scale:.0f} px"
        report = mask_report("Segmenter", summary, fitted.overlays, tolerance)
        report.facts = {"Encoder": encoder.name, "Images": f"{len(masks.masks):,}"} | fitted.facts
        pack = draft.seal("segmentation", {"segmenter": stage}, report)
        with rechecking(pack, report, recipe) as check:
            exported = Segmenter(stage, check.engine.load(draft.folder / stage.graph, "fp32"))
            for patch in fitted.samples:
                with check.timed():
                    chances = exported(patch)
                check.differences.append(float(cv2.absdiff(chances, fitted.final(patch)).max()) / 255)
        return Built(pack, report, check.seconds_each)

    return train(Path(out), encoder, recipe, build)
