"""A pack's detector stage. The arithmetic follows MegaDetector's, so that its boxes come out the same."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from spoorkit.core.boxes import Box, iou
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Detection
from spoorkit.media.photo import Pixels, resized
from spoorkit.media.raster import GREY, Canvas, Patch, Photo
from spoorkit.models.engines.base import Network, Outputs
from spoorkit.models.manifest import DetectorStage, Filter
from spoorkit.models.objects import Objects
from spoorkit.models.tiles import Tile, canvas_for, make_tiles, read_ahead

PADDING_GREY = (GREY,) * 3
_SLACK_PX = 4
"""Two tiles may put one centre on different sides of their seam, so each looks this far past it. One find is kept."""
_VOTES_FROM_IOU = 0.6


@dataclass(frozen=True)
class Detector:
    stage: DetectorStage
    network: Network

    def __call__(self, pixels: Pixels) -> list[Detection]:
        """The boxes in an image, most confident first."""
        if self.stage.counting:
            canvas = canvas_for(Photo(pixels), self.stage.counting.resolution, None)
            return self.in_canvas(canvas).detections(self.stage.categories, (canvas.width, canvas.height))
        image = letterbox(pixels, self.stage)
        outputs = self.run(image)
        return decode_boxes(self.stage, outputs["boxes"][0], outputs["scores"][0], image.shape[:2], pixels.shape[:2])

    def tiles(self, canvas: Canvas) -> list[Tile]:
        stage, size = self.stage, (canvas.width, canvas.height)
        if stage.counting:
            return make_tiles(*size, stage.long_side, stage.counting.reach + _SLACK_PX, stage.stride)
        if max(size) <= stage.long_side:
            return [Tile(canvas.whole, canvas.whole)]
        halo = stage.long_side // 6
        return make_tiles(*size, stage.long_side - 2 * halo, halo)

    def in_canvas(self, canvas: Canvas, tiles: Sequence[Tile] | None = None) -> Objects:
        return self.joined([self.in_tile(*seen) for seen in read_ahead(canvas, tiles or self.tiles(canvas))])

    def in_tile(self, tile: Tile, patch: Patch) -> Objects:
        """The objects whose centres lie in the tile's core, and on data."""
        if not patch.valid[tile.core.within(tile.window)].any():
            return Objects.of([])
        if self.stage.counting:
            outputs = self.run(patch.pixels)
            passing = np.unique(np.nonzero(outputs["scores"][0] > self.stage.min_confidence)[0])
            scores = outputs["scores"][0, passing]
            found = Objects.of(outputs["boxes"][0, passing], scores.max(1), scores.argmax(1))
        else:
            missing = self.stage.long_side - max(tile.window.size)  # or a small tile would be enlarged
            pixels = np.pad(patch.pixels, ((0, max(missing, 0)),) * 2 + ((0, 0),), constant_values=GREY)
            found = Objects.from_detections(self(pixels), self.stage.categories, (pixels.shape[1], pixels.shape[0]))
        # A centre may fall just off the picture's edge, where the object is cut by it.
        inner = (np.array(tile.core[2:]) - tile.window[:2]) - 0.5
        at_edge = np.array(tile.window[2:]) - tile.core[2:] < max(self.stage.stride, _SLACK_PX)
        places = found.centres.clip(0, np.where(at_edge, inner, np.array(tile.window.size) - 0.5))
        off = np.abs(places - found.centres) > found.sizes / 2
        found.centres[:] = places
        found = found[patch.valid[tuple(places.astype(int).T[::-1])] & ~off.any(1)]
        return found.moved(*tile.window[:2]).centred_in(tile.core.grown(_SLACK_PX))

    def joined(self, parts: Sequence[Objects]) -> Objects:
        found = Objects.joined(parts).distinct(self.stage.nms_iou)
        return found.as_points() if self.stage.counting and self.stage.counting.points else found

    def trusted(self, found: Objects) -> Objects:
        least = np.array([self.stage.least_trusted(category) for category in self.stage.categories])
        return found[found.scores >= least[found.classes]]

    def run(self, image: Pixels) -> Outputs:
        outputs = self.network(image[None])
        if not {"boxes", "scores"} <= outputs.keys() or outputs["scores"].shape[-1] != len(self.stage.categories):
            raise SpoorkitError("The pack's detector does not give the outputs that its manifest describes.")
        # NaN passes no threshold, so a broken engine would otherwise report "no animals".
        if not (np.isfinite(outputs["scores"]).all() and np.isfinite(outputs["boxes"]).all()):
            if np.isneginf(outputs["scores"]).any():  # an imported graph's mark for this
                raise SpoorkitError("The detector gave a class that has no label. Add it again with all its labels.")
            raise SpoorkitError("The detector gave values that are not numbers. Try --precision fp32 --device cpu.")
        return outputs


def decode_boxes(
    stage: DetectorStage,
    boxes: NDArray[np.float32],
    scores: NDArray[np.float32],
    padded: tuple[int, ...],
    source: tuple[int, ...],
) -> list[Detection]:
    """From a graph's outputs for a letterboxed image of the shape `padded`, to boxes in the image itself."""
    confidences = np.ascontiguousarray(scores.T).max(axis=0)  # NumPy is slow to reduce a short last axis
    passing = np.flatnonzero(confidences > stage.min_confidence)
    passing = passing[np.argsort(-confidences[passing], kind="stable")]
    boxes, confidences, categories = boxes[passing], confidences[passing], scores[passing].argmax(axis=1)
    boxes[:, :2] -= boxes[:, 2:] / 2
    kept = suppress_overlaps(boxes, categories * (not stage.merge_overlaps), stage.nms_iou, stage.max_boxes)

    if stage.merge_overlaps and kept:
        votes = np.stack([iou(boxes[index], boxes) > _VOTES_FROM_IOU for index in kept]) * confidences**2 + 1e-12
        boxes[kept] = votes @ boxes / votes.sum(axis=1, keepdims=True)
    size, padded_size = np.array(source[::-1]), np.array(padded[::-1])
    gain = padded_size / size if stage.stretch else (padded_size / size).min()
    corners = np.stack([boxes[kept, :2], boxes[kept, :2] + boxes[kept, 2:]], axis=1)
    corners = ((corners - (padded_size - size * gain) / 2) / gain).clip(0, size).round().astype(np.float32)
    # Through a float32 centre, as the reference goes: the classifier's crop truncates these values.
    centres = (corners.mean(axis=1) / size.astype(np.float32)).tolist()
    sides = ((corners[:, 1] - corners[:, 0]) / size.astype(np.float32)).tolist()
    return [
        Detection(
            stage.categories[categories[index]],
            float(confidences[index]),
            Box(max(0.0, x - width / 2), max(0.0, y - height / 2), width, height),
        )
        for index, (x, y), (width, height) in zip(kept, centres, sides, strict=True)
    ]


def letterbox(pixels: Pixels, stage: DetectorStage) -> Pixels:
    """The image as the graph takes it."""
    room = stage.shape or (stage.long_side, stage.long_side)
    scale = min(room[0] / pixels.shape[1], room[1] / pixels.shape[0])
    width, height = room if stage.stretch else (max(1, round(side * scale)) for side in pixels.shape[1::-1])
    columns, rows = (
        (room[0] - width, room[1] - height) if stage.shape else (-width % stage.stride, -height % stage.stride)
    )
    scaled = resized(pixels, width, height) if stage.smooth_scaling else filtered(pixels, width, height, stage.resample)
    margins = (rows // 2, rows - rows // 2, columns // 2, columns - columns // 2)
    return np.asarray(cv2.copyMakeBorder(scaled, *margins, cv2.BORDER_CONSTANT, value=stage.padding), np.uint8)


def filtered(pixels: Pixels, width: int, height: int, method: Filter | None) -> Pixels:
    """Scaled with one of Pillow's filters or, with none, as OpenCV samples."""
    if method is None:
        return np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR), np.uint8)
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling[method.upper()]))


def suppress_overlaps(
    boxes: NDArray[np.float32], categories: NDArray[np.intp], max_iou: float, most: int | None
) -> list[int]:
    """Of boxes sorted best first, those that no better box of their category overlaps."""
    kept: list[int] = []
    waiting = np.arange(len(boxes))
    while len(waiting) and len(kept) != most:
        best, waiting = waiting[0], waiting[1:]
        kept.append(int(best))
        waiting = waiting[(categories[waiting] != categories[best]) | (iou(boxes[best], boxes[waiting]) <= max_iou)]
    return kept
