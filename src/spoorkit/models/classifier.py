"""A pack's classifier stage. The cropping follows SpeciesNet's, so that its scores come out the same."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from spoorkit.core.boxes import WHOLE_IMAGE, Box
from spoorkit.core.errors import SpoorkitError
from spoorkit.media.photo import Pixels, resized
from spoorkit.models.detector import filtered
from spoorkit.models.engines.base import Network, Outputs, run_batch
from spoorkit.models.manifest import ClassifierStage, Cropping

# The centre band leaves out the camera's banners: this share of the height, up to this many rows.
_BANNER_SHARE, _BANNER_ROWS = 0.3, 400
_SUBJECT_MARGIN = 0.1


class Scores(NamedTuple):
    logits: NDArray[np.float32]
    familiar: bool


@dataclass(frozen=True)
class Classifier:
    stage: ClassifierStage
    network: Network
    label_count: int

    def __call__(self, pixels: Pixels, box: Box) -> Scores:
        """For one box; a centre-band classifier looks at the whole frame instead."""
        return self.classify_boxes(pixels, [box])[0]

    def classify_boxes(self, pixels: Pixels, boxes: Iterable[Box]) -> list[Scores]:
        """Return the scores of each box. A GPU takes the crops as one batch."""
        crops = (crop(pixels, box, self.stage)[None] for box in boxes)
        return [self._read_scores(outputs) for outputs in run_batch(self.network, crops)]

    def _read_scores(self, outputs: Outputs) -> Scores:
        logits, familiar_from = outputs.get("logits"), self.stage.familiar_from
        if logits is None or logits.shape != (1, self.label_count):
            raise SpoorkitError(f"The pack's classifier does not give one logit for each of {self.label_count} labels.")
        if not np.isfinite(logits).all():
            raise SpoorkitError("The classifier gave values that are not numbers. Try --precision fp32 --device cpu.")
        familiar = familiar_from is None or (
            "familiarity" in outputs and outputs["familiarity"].item() >= familiar_from
        )
        return Scores(logits.reshape(-1), familiar)


def subject_region(pixels: Pixels, box: Box) -> Pixels:
    """The box with a margin, as trained stages see it. A point stands for the whole image."""
    if not box.area:
        return pixels
    size, corner, sides = np.array(pixels.shape[1::-1]), np.array(box[:2]), np.array(box[2:])
    left, top = ((corner - _SUBJECT_MARGIN * sides) * size).round().clip(0, size - 1).astype(int)
    right, bottom = ((corner + (1 + _SUBJECT_MARGIN) * sides) * size).round().astype(int)
    return pixels[top : max(bottom, top + 1), left : max(right, left + 1)]


def crop(pixels: Pixels, box: Box, stage: ClassifierStage) -> Pixels:
    if stage.view == "subject":
        return resized(subject_region(pixels, box), stage.size, stage.size)
    if stage.view == "box" and stage.cropping:
        return _as_its_makers_crop(pixels, box, stage.size, stage.cropping)
    height, width = pixels.shape[:2]
    if stage.view == "centre_band":
        rows = max(int(height * (1 - _BANNER_SHARE)), height - _BANNER_ROWS, 1)
        top, left, columns = round((height - rows) / 2), 0, width
    else:
        top, left = min(max(int(box.y * height), 0), height - 1), min(max(int(box.x * width), 0), width - 1)
        rows, columns = max(int(box.height * height), 1), max(int(box.width * width), 1)
    region = pixels[top : top + rows, left : left + columns].astype(np.float32)
    scaled = cv2.resize(region, (stage.size, stage.size), interpolation=cv2.INTER_LINEAR)
    return np.asarray(scaled * np.float32(255.999 / 255), np.uint8)


def _as_its_makers_crop(pixels: Pixels, box: Box, size: int, cropping: Cropping) -> Pixels:
    whole = np.array(pixels.shape[1::-1])
    box = box if box.area else WHOLE_IMAGE
    low = (np.array(box[:2]) * whole).round() - cropping.margin_px
    high = ((np.array(box[:2]) + box[2:]) * whole).round() + cropping.margin_px
    if cropping.square != "grow":
        low, high = low.clip(0), np.minimum(high, whole)
    if cropping.square != "stretch":
        side = (high - low).min() if cropping.square == "cut" else (high - low).max()
        low += np.trunc((high - low - side) / 2)
        high = low + side
    left, top = low.clip(0, whole - 1).astype(int)
    region = pixels[top : max(int(high[1]), top + 1), left : max(int(high[0]), left + 1)]
    scaled_side = round(size / cropping.keep)
    scaled = filtered(region, scaled_side, scaled_side, None if cropping.resample == "opencv" else cropping.resample)
    edge = (scaled_side - size) // 2
    return np.ascontiguousarray(scaled[edge : edge + size, edge : edge + size], np.uint8)


def softmax(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    powers: NDArray[np.float32] = np.exp(logits - logits.max(-1, keepdims=True))
    powers /= powers.sum(-1, keepdims=True)
    return powers
