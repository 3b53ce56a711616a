"""A pack's segmenter stage."""

from dataclasses import dataclass

import numpy as np

from spoorkit.core.errors import SpoorkitError
from spoorkit.media.photo import Pixels
from spoorkit.media.raster import Canvas, Patch
from spoorkit.models.engines.base import Network
from spoorkit.models.manifest import SegmenterStage
from spoorkit.models.tiles import TILE, Tile, make_tiles


@dataclass(frozen=True)
class Segmenter:
    stage: SegmenterStage
    network: Network

    def tiles(self, canvas: Canvas) -> list[Tile]:
        return make_tiles(canvas.width, canvas.height, TILE, self.stage.reach, self.stage.stride)

    def __call__(self, patch: Patch) -> Pixels:
        """How likely each pixel is to be in the mask, from 0 to 255."""
        chances = self.network(patch.pixels[None]).get("chances")
        if chances is None or chances.shape != (1, *patch.valid.shape) or not np.isfinite(chances).all():
            raise SpoorkitError("The pack's segmenter does not give a chance for each pixel. Try --device cpu.")
        return np.asarray(chances[0] * 255 + 0.5, np.uint8)
