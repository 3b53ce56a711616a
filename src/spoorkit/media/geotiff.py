"""GeoTIFFs of any depth and bands, and images with a world file, as 8-bit RGB with one stretch for the whole scene."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError

from spoorkit.core.errors import MediaError, SpoorkitError
from spoorkit.core.limits import MAX_RASTER_PIXELS, MAX_RASTER_SIDE
from spoorkit.core.observations import Capture
from spoorkit.formats.world_files import coordinate_system_beside
from spoorkit.media.discover import printable, suffix_of
from spoorkit.media.photo import Pixels, check_file, read_header
from spoorkit.media.raster import GDAL_DRIVERS, GREY, OVERVIEW_SIDE, Edges, MapGrid, Mask, Patch, Raster, Window
from spoorkit.media.remote import is_remote, open_remote

Values = NDArray[Any]
_COLOURS = ("red", "green", "blue")
_STRETCH_SHARES = 0.005, 0.998
_KNEE, _TAIL = 215, 20
_RELIEF_SIGMA, _RELIEF_SAMPLES, _RELIEF_SAMPLE_SIDE = 6.0, 25, 128
# GDAL would take 5% of the machine's memory. A striped raster needs room for the strips under a whole row of tiles.
_CACHE_BYTES, _STRIPED_CACHE_BYTES = 150_000_000, 600_000_000


@contextmanager
def gdal() -> Iterator[None]:
    with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        yield


class GeoTiff(Raster):
    def __init__(
        self, location: str | Path, bands: Sequence[int] = (), relief: bool = False, least_span: float = 0.0
    ) -> None:
        """`bands` are one for grey, or red, green and blue.

        For one deep band, `relief` takes the local mean off, and `least_span` keeps a scene of low contrast from being
        stretched into noise.
        """
        self.notes: list[str] = []
        self._least_span = least_span
        with ExitStack() as opened, _as_media_error():
            opened.enter_context(gdal())
            self._file = file = opened.enter_context(_open(str(location)))
            self.grid = self._find_grid(Path(location))
            self.capture = replace(read_header(location) or Capture(0, 0), width=file.width, height=file.height)
            self._alpha_band = _find_alpha_band(file)
            self._bands, self._is_deep = list(bands) or self._usual_bands(), file.dtypes[0] != "uint8"
            if self._alpha_band in self._bands:  # selected with --bands, so it holds data that is tagged as alpha
                self._alpha_band = None
            if len(self._bands) not in (1, 3) or not all(1 <= band <= file.count for band in self._bands):
                raise MediaError(f"the raster has {file.count} band(s), and --bands must name one or three of them")
            self._is_relief = relief and self._is_deep and len(self._bands) == 1
            self.context = round(4 * _RELIEF_SIGMA) + 2 if self._is_relief else 0
            self._collar: tuple[int, Mask] | None = None
            self._collar = self._undeclared_collar()
            if not file.profile["tiled"]:
                opened.enter_context(rasterio.Env(GDAL_CACHEMAX=_STRIPED_CACHE_BYTES))
            self._opened = opened.pop_all()

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    @property
    def span(self) -> float | None:
        if not self._is_deep or self._is_relief or len(self._bands) > 1:
            return None
        values, valid = self._sample
        return float(np.ptp(_range_of(values[valid])))

    @property
    def median_value(self) -> float | None:
        if self.span is None:
            return None
        values, valid = self._sample
        return float(np.median(values[valid])) if valid.any() else None

    def resampled(self, edges: Edges, width: int, height: int) -> Patch:
        values, valid = self._read(edges, width, height, Resampling.bilinear)
        if self._is_relief and valid.any():
            values = _less_local_mean(values, valid, _RELIEF_SIGMA * width / (edges[2] - edges[0]))
        return self._shown(values, valid)

    @cached_property
    def overview(self) -> Patch:
        values, valid = self._sample
        if self._is_relief:
            values = _less_local_mean(values, valid, _RELIEF_SIGMA)
            return self._shown(values, valid, _range_of(values[valid]))
        return self._shown(values, valid)

    def _shown(self, values: Values, valid: Mask, stretch: Values | None = None) -> Patch:
        pixels: Pixels = values
        if not valid.any():
            return Patch(np.full((*valid.shape, 3), GREY, np.uint8), valid)
        if self._is_deep:
            low, high = self._stretch if stretch is None else stretch
            share = (np.where(valid[..., None], values, low) - low) / (high - low)
            # The top is squeezed, not cut off: in a thermal image the animals are all up there.
            levels = 255 * share if self._is_relief else _KNEE * np.minimum(share, 1) + _TAIL * np.maximum(share - 1, 0)
            pixels = levels.clip(0, 255).round()
        elif self._file.colorinterp[self._bands[0] - 1] is ColorInterp.palette:
            palette = self._file.colormap(self._bands[0])
            pixels = np.array([palette.get(index, (0, 0, 0))[:3] for index in range(256)])[values[..., 0]]
        pixels = np.array(np.broadcast_to(pixels, (*valid.shape, 3)), np.uint8, order="C")
        if not valid.all():
            pixels[~valid] = GREY
        return Patch(pixels, valid)

    def _read(self, edges: Edges, width: int, height: int, method: Resampling) -> tuple[Values, Mask]:
        file, (left, top, right, bottom) = self._file, edges
        part = {"window": rasterio.windows.Window(left, top, right - left, bottom - top)}
        flags, valid = file.mask_flag_enums[self._bands[0] - 1], np.ones((height, width), bool)
        with _as_media_error():
            if MaskFlags.all_valid not in flags:
                # A pixel is missing only if all its bands are: 255 as nodata must not take out every white roof.
                masked = self._bands[: 1 if MaskFlags.per_dataset in flags else None]
                valid = file.read_masks(masked, out_shape=(len(masked), height, width), **part).any(0)
            alpha = None
            # GDAL's mask includes alpha only in 8- or 16-bit rasters of 2 or 4 bands that have no nodata value.
            if self._alpha_band and MaskFlags.alpha not in flags:
                alpha = file.read(self._alpha_band, out_shape=(height, width), out_dtype=np.float32, **part)
                valid &= alpha > 0
            if not valid.any():
                return np.zeros((height, width, len(self._bands)), np.uint8), valid
            if file.colorinterp[self._bands[0] - 1] is ColorInterp.palette:
                method = Resampling.nearest
            shape, depth = (len(self._bands), height, width), np.float32 if self._is_deep else np.uint8
            values = file.read(self._bands, out_shape=shape, out_dtype=depth, resampling=method, **part)
            if alpha is not None and method is not Resampling.nearest:
                # Interpolation would blend the fill value into the pixels along the edge of the data.
                blended_alpha = file.read(self._alpha_band, out=np.empty_like(alpha), resampling=method, **part)
                if (is_blended := valid & ~np.isclose(blended_alpha, alpha)).any():
                    values[:, is_blended] = file.read(self._bands, out=np.empty_like(values), **part)[:, is_blended]
        if self._is_deep:
            valid &= np.isfinite(values).all(0)
        if self._collar:
            colour, zone = self._collar
            rows = np.linspace(top, bottom, height, endpoint=False) * len(zone) / file.height
            columns = np.linspace(left, right, width, endpoint=False) * zone.shape[1] / file.width
            valid &= (values != colour).any(0) | ~zone[rows.astype(int)][:, columns.astype(int)]
        return np.moveaxis(values, 0, -1), valid

    @cached_property
    def _sample(self) -> tuple[Values, Mask]:
        scale = min(1.0, OVERVIEW_SIDE / max(self.size))
        small = self.scaled(scale, scale)
        return self._read((0, 0, *self.size), small.width, small.height, Resampling.nearest)

    @cached_property
    def _stretch(self) -> Values:
        """Each band's darkest and lightest value to show."""
        values, valid = self._sample
        if not self._is_relief or not valid.any():
            low, high = _range_of(values[valid])
            return np.array([low, np.maximum(high, low + self._least_span) if len(self._bands) == 1 else high])
        places = np.argwhere(valid)[np.linspace(0, valid.sum() - 1, _RELIEF_SAMPLES).astype(int)]
        bumps = []
        for y, x in (places * self.size[0] // valid.shape[1]).tolist():
            window = Window(x, y, x, y).grown(_RELIEF_SAMPLE_SIDE // 2).cut_to(*self.size)
            heights, known = self._read(window, *window.size, Resampling.nearest)
            bumps.append(_less_local_mean(heights, known, _RELIEF_SIGMA)[known])
        # The median, since a few banks and ditches would flatten all the rest.
        reach = 6 * float(np.median(np.abs(np.concatenate(bumps)))) or 1.0
        return np.array([[-reach], [reach]], np.float32)

    def _find_grid(self, path: Path) -> MapGrid | None:
        """GDAL reads a world file and an .aux.xml by itself, but not a .prj."""
        if self._file.transform.is_identity:
            return None
        system = self._file.crs
        with suppress(CRSError, SpoorkitError):
            system = system or CRS.from_wkt(coordinate_system_beside(path) or "")
        if not system:
            self.notes.append(f"It does not name its coordinate system. Put that beside it, as {path.stem}.prj.")
            return None
        return MapGrid(tuple(self._file.transform)[:6], system.to_wkt())

    def _usual_bands(self) -> list[int]:
        file = self._file
        for names in (
            [kind.name for kind in file.colorinterp],
            [(name or "").casefold() for name in file.descriptions],
        ):
            if set(_COLOURS) <= set(names):
                return [names.index(colour) + 1 for colour in _COLOURS]
        band_count = file.count - bool(self._alpha_band)
        if band_count < 3:
            return [1]
        # Satellites and multispectral cameras store their bands by wavelength, blue first.
        bands = [3, 2, 1] if band_count > 3 and file.dtypes[0] != "uint8" else [1, 2, 3]
        if band_count > 3:
            self.notes.append(
                f"Its {band_count} bands have no colour tags, so bands {bands[0]}, {bands[1]} and {bands[2]} "
                "are taken as red, green and blue. Choose others with --bands."
            )
        return bands

    def _undeclared_collar(self) -> tuple[int, Mask] | None:
        """Many mosaics are framed in black or white without saying so. Gives that colour, and roughly where it is."""
        file = self._file
        declares_mask = self._alpha_band or MaskFlags.all_valid not in file.mask_flag_enums[0]
        if not self.grid or len(self._bands) < 3 or declares_mask:
            return None
        corners = [
            file.read(self._bands, window=((row, row + 1), (column, column + 1)))
            for row in (0, file.height - 1)
            for column in (0, file.width - 1)
        ]
        for value, colour in ((0, "black"), (255, "white")):
            if sum((corner == value).all() for corner in corners) >= 2:
                self.notes.append(f"Its edge is pure {colour}, which is taken as no data.")
                # Only what reaches the edge, since a white sheep or a black cow may have the very same colour.
                alike = np.pad((self._sample[0] == value).all(2), 1, constant_values=True).astype(np.uint8)
                del self._sample
                parts = cv2.connectedComponents(alike)[1]
                return value, cv2.dilate((parts == parts[0, 0])[1:-1, 1:-1].astype(np.uint8), np.ones((3, 3))) > 0
        return None


@contextmanager
def _open(location: str) -> Iterator[Any]:
    def fetch_parts(name: str, mode: str = "rb") -> IO[bytes]:
        if name != path.name:  # GDAL looks for files beside it
            raise FileNotFoundError(name)
        return open_remote(location)

    if is_remote(location):
        open_remote(location).close()  # GDAL would not pass on why it cannot be reached
        path, opener = Path(f"remote{suffix_of(location)}"), fetch_parts
    else:
        path, opener = check_file(Path(location)).absolute(), None
    if printable(str(path)) != str(path):
        raise MediaError("its path holds bytes that are not text, which GDAL cannot open. Rename it")
    # The driver is named, since another format under this suffix could point GDAL at any file or host.
    with rasterio.open(path, driver=GDAL_DRIVERS[suffix_of(location)], opener=opener) as file:
        if file.width * file.height > MAX_RASTER_PIXELS or max(file.shape) > MAX_RASTER_SIDE:
            raise MediaError(
                f"the raster is too large: {file.width} x {file.height} pixels, and the limits are "
                f"{MAX_RASTER_PIXELS:,} in all and {MAX_RASTER_SIDE:,} a side"
            )
        if "complex" in file.dtypes[0]:
            raise MediaError("the raster holds complex numbers; export their amplitude")
        # These make GDAL look for a mask and overviews now. Later, another thread could not reach the opener.
        _ = file.mask_flag_enums, file.overviews(1)
        yield file


def _find_alpha_band(file: Any) -> int | None:
    """Return the 1-based index of the alpha band, which OpenDroneMap appends to orthophotos of every depth."""
    return file.colorinterp.index(ColorInterp.alpha) + 1 if ColorInterp.alpha in file.colorinterp[1:] else None


def _range_of(values: Values) -> Values:
    if not len(values):
        return np.array([[0], [1]], np.float32)
    low, high = np.quantile(values, _STRETCH_SHARES, axis=0)
    flat = high <= low  # all but a few pixels are alike, and those few are the picture
    low, high = np.where(flat, values.min(0), low), np.where(flat, values.max(0), high)
    return np.array([low, np.where(high > low, high, low + 1)], np.float32)


def _less_local_mean(values: Values, valid: Mask, sigma: float) -> Values:
    known = np.where(valid, values[..., 0], 0).astype(np.float64)
    if valid.all():  # the slope is carried on past the edge, where it would otherwise look like a ditch
        margin = round(4 * sigma) + 1
        mean = cv2.GaussianBlur(np.pad(known, margin, "reflect", reflect_type="odd"), (0, 0), sigma)
        return np.asarray(known - mean[margin:-margin, margin:-margin], np.float32)[..., None]
    total, weight = (cv2.GaussianBlur(one, (0, 0), sigma) for one in (known, valid.astype(np.float64)))
    return np.asarray(known - total / np.maximum(weight, 1e-9), np.float32)[..., None]


@contextmanager
def _as_media_error() -> Iterator[None]:
    try:
        yield
    except RasterioError as error:
        raise MediaError(f"the raster cannot be read: {error.__cause__ or error}") from error


@contextmanager
def writing_band(path: Path, size: tuple[int, int], grid: MapGrid | None, **options: Any) -> Iterator[Any]:
    """A new GeoTIFF of one byte a pixel, as rasterio's writer."""
    place = {"transform": rasterio.Affine(*grid.transform), "crs": grid.crs} if grid else {}
    layout = {"count": 1, "dtype": "uint8", "tiled": True, "compress": "deflate", "bigtiff": "if_safer"}
    with gdal(), rasterio.open(path, "w", "GTiff", *size, **layout, **place, **options) as file:
        yield file


def write_window(file: Any, window: Window, values: Pixels) -> None:
    file.write(values, 1, window=((window.top, window.bottom), (window.left, window.right)))
