"""Candidate trails with no model: long, narrow streaks that are lighter or darker than the ground on both sides."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from spoorkit.core.options import Shade
from spoorkit.media.photo import Pixels
from spoorkit.media.raster import Canvas, Patch
from spoorkit.models.tiles import TILE, Tile, make_tiles

WIDTH_PX = 4.0
"""The filter is made for trails this wide, so a picture is scaled to fit it."""
_ACROSS, _ALONG, _RADIUS, _DIRECTIONS = 1.6, 11.0, 28, 16
_FAINT, _CLEAR = 2.8, 4.2
"""In standard deviations of the ground around. A faint streak counts only where it joins a clear one."""
_BACKGROUND, _SURROUNDINGS, _SHORTEST_PX, _HALO = 21, 129, 60, 192


@dataclass(frozen=True)
class RidgeFilter:
    shade: Shade

    def tiles(self, canvas: Canvas) -> list[Tile]:
        return make_tiles(canvas.width, canvas.height, TILE, _HALO)

    def __call__(self, patch: Patch) -> Pixels:
        """255 on a candidate, and 0 elsewhere."""
        grey, known = cv2.cvtColor(patch.pixels, cv2.COLOR_RGB2GRAY), patch.valid.astype(np.float32)
        # Less the median, since a mean would leave a ghost of the other shade on both sides of a clear trail.
        detail = (
            (grey.astype(np.float32) - cv2.medianBlur(grey, _BACKGROUND)) * known * (1 if self.shade == "light" else -1)
        )
        # Trees and rocks stand out far more than a trail does, and would draw stars unless they were capped.
        cap = 1.5 * _mean(np.abs(detail), known, _SURROUNDINGS) + 0.25
        detail = np.tanh(detail / cap)
        streaks = np.stack([cv2.filter2D(detail, -1, kernel, borderType=cv2.BORDER_CONSTANT) for kernel in _kernels()])
        spread = _mean(np.abs(streaks).mean(0), known, _SURROUNDINGS) * 1.25 + 0.02
        strength = streaks.max(0) / spread
        # A clear trail also answers at its sides and beyond its bends, but more weakly.
        strength[strength < 0.4 * cv2.dilate(strength, np.ones((_BACKGROUND,) * 2, np.uint8))] = 0
        count, parts, boxes, _ = cv2.connectedComponentsWithStats(((strength > _FAINT) & patch.valid).astype(np.uint8))
        clear = np.bincount(parts[strength > _CLEAR], minlength=count) > 0
        kept = clear & (np.hypot(boxes[:, cv2.CC_STAT_WIDTH], boxes[:, cv2.CC_STAT_HEIGHT]) >= _SHORTEST_PX)
        kept[0] = False
        return np.asarray(255 * kept[parts], np.uint8)


def _mean(values: NDArray[Any], known: NDArray[Any], side: int) -> NDArray[Any]:
    return np.asarray(cv2.blur(values * known, (side, side)) / np.maximum(cv2.blur(known, (side, side)), 1e-3))


@cache
def _kernels() -> list[NDArray[np.float32]]:
    """A Gaussian along the trail and its second derivative across it, of unit energy."""
    y, x = np.mgrid[-_RADIUS : _RADIUS + 1, -_RADIUS : _RADIUS + 1]
    kernels = []
    for angle in np.linspace(0, np.pi, _DIRECTIONS, endpoint=False):
        along, across = (
            (x * np.cos(angle) + y * np.sin(angle)) / _ALONG,
            (y * np.cos(angle) - x * np.sin(angle)) / _ACROSS,
        )
        kernel = (1 - across**2) * np.exp(-(along**2 + across**2) / 2)
        kernels.append(((kernel - kernel.mean()) / np.linalg.norm(kernel)).astype(np.float32))
    return kernels
