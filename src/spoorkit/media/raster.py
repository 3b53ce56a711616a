"""An image of any size, read a window at a time at whatever scale a network needs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from spoorkit.core.observations import Capture
from spoorkit.formats.world_files import has_world_file
from spoorkit.media.discover import suffix_of
from spoorkit.media.photo import Pixels, read_photo

GREY = 114
"""What networks are shown where there is no picture."""
OVERVIEW_SIDE = 1600
GDAL_DRIVERS = {".tif": "GTiff", ".tiff": "GTiff", ".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}
Edges = tuple[float, float, float, float]
Mask = NDArray[np.bool_]


class Window(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def size(self) -> tuple[int, int]:
        return self.right - self.left, self.bottom - self.top

    def grown(self, margin: int) -> Window:
        return Window(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def cut_to(self, width: int, height: int) -> Window:
        return Window(max(self.left, 0), max(self.top, 0), min(self.right, width), min(self.bottom, height))

    def within(self, outer: Window) -> tuple[slice, slice]:
        """Its rows and columns in an array that holds `outer`."""
        rows = slice(self.top - outer.top, self.bottom - outer.top)
        return rows, slice(self.left - outer.left, self.right - outer.left)


class Patch(NamedTuple):
    pixels: Pixels
    valid: Mask
    """False where the raster has no data."""


class MapGrid(NamedTuple):
    transform: tuple[float, ...]
    """From pixels to the map: a, b, c, d, e and f, as rasterio orders them."""
    crs: str
    """As WKT."""


class Raster(ABC):
    capture: Capture
    grid: MapGrid | None = None
    notes: Sequence[str] = ()
    context = 0
    """How many pixels around one its colour depends on."""

    @property
    def size(self) -> tuple[int, int]:
        return self.capture.width, self.capture.height

    @property
    def span(self) -> float | None:
        """For one deep band: from its darkest value to its lightest, but for a few pixels."""
        return None

    @property
    def median_value(self) -> float | None:
        """In the file's own units. None where `span` is None, or there is no data."""
        return None

    @abstractmethod
    def resampled(self, edges: Edges, width: int, height: int) -> Patch:
        """The part between `edges`, which lie in the image. Neighbouring parts join without a seam."""

    def scaled(self, across: float, down: float) -> Canvas:
        return Canvas(self, max(1, round(self.size[0] * across)), max(1, round(self.size[1] * down)))

    @cached_property
    def overview(self) -> Patch:
        scale = min(1.0, OVERVIEW_SIDE / max(self.size))
        small = self.scaled(scale, scale)
        return small.read(small.whole)

    def around(self, x: float, y: float, reach: float, side: int) -> Pixels:
        """A square picture of what lies within `reach` pixels of a point."""
        canvas = self.scaled(side / 2 / reach, side / 2 / reach)
        left, top = (round(middle - side / 2) for middle in np.multiply((x, y), canvas.scale))
        return canvas.read(Window(left, top, left + side, top + side)).pixels

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:  # noqa: B027
        """Only a file that is held open has anything to close."""


@dataclass(frozen=True)
class Canvas:
    """A raster at another scale."""

    raster: Raster
    width: int
    height: int

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.width, self.height)

    @property
    def scale(self) -> tuple[float, float]:
        return self.width / self.raster.size[0], self.height / self.raster.size[1]

    def read(self, window: Window) -> Patch:
        """What lies beyond the image is grey, and not valid."""
        across, down = self.scale
        inside = window.cut_to(self.width, self.height)
        pixels, valid = np.full((*window.size[::-1], 3), GREY, np.uint8), np.zeros(window.size[::-1], bool)
        if min(inside.size) > 0:
            wide = inside.grown(int(self.raster.context * max(across, down))).cut_to(self.width, self.height)
            edges = np.minimum(np.divide(wide, (across, down, across, down)), self.raster.size * 2)
            found = self.raster.resampled(tuple(edges.tolist()), *wide.size)
            pixels[inside.within(window)] = found.pixels[inside.within(wide)]
            valid[inside.within(window)] = found.valid[inside.within(wide)]
        return Patch(pixels, valid)


class Photo(Raster):
    """A picture that is whole in memory."""

    def __init__(self, pixels: Pixels, capture: Capture | None = None) -> None:
        self.capture, self._image = capture or Capture(pixels.shape[1], pixels.shape[0]), Image.fromarray(pixels)

    def resampled(self, edges: Edges, width: int, height: int) -> Patch:
        part = self._image.resize((width, height), Image.Resampling.BILINEAR, edges)
        return Patch(np.asarray(part), np.ones((height, width), bool))


def is_tiff(location: str | Path) -> bool:
    return suffix_of(str(location)) in (".tif", ".tiff")


def is_mapped(location: str | Path) -> bool:
    """Whether it may have a place on a map: a TIFF, or a JPEG or PNG with a world file."""
    return is_tiff(location) or (suffix_of(str(location)) in GDAL_DRIVERS and has_world_file(Path(location)))


def open_raster(location: str, bands: Sequence[int] = (), relief: bool = False, least_span: float = 0.0) -> Raster:
    """The options are for maps: see `GeoTiff`."""
    if not is_mapped(location):
        return Photo(*read_photo(location))
    from spoorkit.media.geotiff import GeoTiff  # GDAL is slow to load

    return GeoTiff(location, bands, relief, least_span)
