"""Cut a canvas into overlapping tiles, each of which answers only for its own core."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

from spoorkit.core.errors import MediaError
from spoorkit.media.raster import Canvas, Patch, Raster, Window
from spoorkit.models.manifest import Resolution

TILE = 1280
"""Larger tiles waste less on their overlap, and take more memory."""
_MOST_ENLARGED = 6.0


class Tile(NamedTuple):
    core: Window
    """The cores cover the canvas, and do not overlap."""
    window: Window
    """What the network sees: the core, and enough around it."""


def make_tiles(
    width: int, height: int, side: int, halo: int, multiple: int = 1, offset: tuple[int, int] = (0, 0)
) -> list[Tile]:
    """Row by row, which is how striped files are stored. Every window starts on the network's own grid of cells."""

    def up(length: int) -> int:
        return -(-length // multiple) * multiple

    def cuts(length: int, shift: int) -> list[tuple[int, int]]:
        # A last sliver would be nearly all halo, so the tile before it takes it in.
        return list(pairwise([0, *range(up(shift) % up(side) or up(side), length - up(halo), up(side)), length]))

    cores = [
        Window(left, top, right, bottom)
        for top, bottom in cuts(height, offset[1])
        for left, right in cuts(width, offset[0])
    ]
    return [Tile(core, core.grown(up(max(halo, multiple - 1))).cut_to(up(width), up(height))) for core in cores]


def read_ahead(canvas: Canvas, tiles: Sequence[Tile]) -> Iterator[tuple[Tile, Patch]]:
    """Each tile's pixels, decoded while the one before is in the network."""
    with ThreadPoolExecutor(1, "tiles") as reader:
        yield from zip(tiles, reader.map(canvas.read, (tile.window for tile in tiles), buffersize=1), strict=True)


def scale_for(trained: Resolution, pixel_m: tuple[float, float] | None) -> tuple[float, float]:
    """Across and down, for an image whose pixels are that large on the ground."""
    if not pixel_m:
        return trained.scale, trained.scale
    wanted = trained.pixel_m or max(pixel_m) / trained.scale
    return pixel_m[0] / wanted, pixel_m[1] / wanted


def canvas_for(raster: Raster, trained: Resolution, pixel_m: tuple[float, float] | None) -> Canvas:
    """The raster at the scale that a network learnt."""
    scale = scale_for(trained, pixel_m)
    if pixel_m and trained.pixel_m and min(scale) > _MOST_ENLARGED:
        raise MediaError(
            f"its pixels are {100 * min(pixel_m):,.1f} cm across, too coarse for a pack that works at "
            f"{100 * trained.pixel_m:,.1f} cm; train one on imagery like this"
        )
    return raster.scaled(*scale)
