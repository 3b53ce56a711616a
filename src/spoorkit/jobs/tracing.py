"""Trails: a mask and its centre lines for each image, from a segmenter or from the ridge filter."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import rasterio.shutil
import shapely

from spoorkit.aerial import ridges
from spoorkit.aerial.image import AerialImage, Reading
from spoorkit.aerial.inventory import ModelRole, Sheet, length_m
from spoorkit.aerial.lines import Lines, centre_lines, pieces_in
from spoorkit.aerial.picture import IMAGE_TAGS
from spoorkit.core.choices import check_choice
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Media
from spoorkit.core.options import Shade
from spoorkit.formats.files import replacing
from spoorkit.formats.scratch import open_scratch_directory
from spoorkit.formats.vectors import Feature, write_geojson
from spoorkit.jobs.flight import Flight
from spoorkit.media.geotiff import GeoTiff, gdal, write_window, writing_band
from spoorkit.media.photo import Pixels
from spoorkit.media.raster import Canvas, Patch
from spoorkit.models.manifest import Resolution, SegmenterStage
from spoorkit.models.pack import Pack
from spoorkit.models.segmenter import Segmenter
from spoorkit.models.tiles import TILE, Tile, canvas_for, make_tiles

_LINE_HALO_WIDTHS = 6


@dataclass(frozen=True)
class Tracer:
    flight: Flight
    stage: SegmenterStage | None
    finder: Callable[[AerialImage], Segmenter | ridges.RidgeFilter]
    width_m: float
    what: object

    @classmethod
    def of_pack(cls, flight: Flight, pack: Pack, reading: Reading) -> Self:
        stage = pack.stage(SegmenterStage)
        segmenter = Segmenter(stage, flight.load(pack, stage.graph, ModelRole.TRAILS))
        return cls(flight, stage, lambda _: segmenter, 0.0, (pack.id, reading))

    @classmethod
    def of_ridges(cls, flight: Flight, width_m: float, shade: Shade | None, reading: Reading) -> Self:
        """Unless told, a trail is lighter than the ground in a picture, and lower than it in a height map."""
        check_choice("shade", shade, Shade)
        if not 0.01 <= width_m <= 1000:
            raise SpoorkitError("A trail's width is in metres, such as 0.6.")
        flight.inventory.models[ModelRole.TRAILS] = "ridge filter"
        flight.note("With no model, the trails are only candidates: fences, furrows and streams look the same.")

        def finder(image: AerialImage) -> ridges.RidgeFilter:
            return ridges.RidgeFilter(shade or ("dark" if image.raster.context else "light"))

        return cls(flight, None, finder, width_m, (shade, reading))

    @property
    def cut(self) -> float:
        return 255 * (self.stage.threshold if self.stage else 0.5)

    @property
    def width_px(self) -> float:
        return self.stage.width_px if self.stage else ridges.WIDTH_PX

    @contextmanager
    def chances(self, image: AerialImage) -> Iterator[GeoTiff]:
        """How likely each pixel is to be trail, at the scale of the model, in a scratch file."""
        if self.stage:
            canvas = self.flight.canvas(image, self.stage.resolution)
        else:  # enlarging shows a filter nothing new
            if not image.pixel_m:
                self.flight.note("Without --gsd-cm, trails in images of unknown scale are taken to be 4 px wide.")
            finest = max(self.width_m / ridges.WIDTH_PX, *(image.pixel_m or (0,)))
            canvas = canvas_for(image.raster, Resolution(pixel_m=finest), image.pixel_m)
        finder = self.finder(image)

        def compute(tile: Tile, patch: Patch) -> Pixels:
            core = tile.core.within(tile.window)
            if not patch.valid[core].any():
                return np.zeros(tile.core.size[::-1], np.uint8)
            return np.asarray(finder(patch)[core] * patch.valid[core], np.uint8)

        with open_scratch_directory() as scratch:
            with writing_band(path := scratch / "chances.tif", (canvas.width, canvas.height), None) as file:
                for tile, values in self.flight.tiles(
                    "Trails", image, canvas, finder.tiles(canvas), self.what, compute
                ):
                    write_window(file, tile.core, values)
            with GeoTiff(path) as found:
                yield found

    def lines(self, chances: GeoTiff, size: tuple[int, int]) -> Lines:
        """In the pixels of an image of that size."""
        canvas, width_px = chances.scaled(1, 1), self.width_px
        tiles = make_tiles(*chances.size, TILE, round(_LINE_HALO_WIDTHS * width_px) + 16)
        pieces = [pieces_in(tile, canvas.read(tile.window).pixels[..., 0] >= self.cut) for tile in tiles]
        return np.asarray(shapely.transform(centre_lines(pieces, width_px), lambda own: own * size / chances.size))


def trace_trails(tracer: Tracer, reading: Reading, stem_of: Callable[[Media], str]) -> None:
    """Each image gets a `.png` and a `.geojson` after its stem, and a raster also a `.tif` that a map can show."""

    def work(image: AerialImage) -> Lines:
        with tracer.chances(image) as chances:
            _write_mask(stem_of(image.media), Canvas(chances, *image.raster.size), tracer.cut, image)
            return tracer.lines(chances, image.raster.size)

    inventory = tracer.flight.inventory
    inventory.trails = tracer.flight.each("Trails", reading, work)
    for at, lines in inventory.trails.items():
        _write_lines(Path(f"{stem_of(inventory.sheets[at].media)}.geojson"), inventory.sheets[at], lines)


def _write_mask(stem: str, chances: Canvas, cut: float, image: AerialImage) -> None:
    with open_scratch_directory() as scratch, gdal():
        with writing_band(whole := scratch / "mask.tif", image.raster.size, image.raster.grid) as file:
            file.update_tags(**IMAGE_TAGS)
            for tile in make_tiles(*image.raster.size, TILE, 0):
                write_window(file, tile.core, 255 * (chances.read(tile.core).pixels[..., 0] >= cut).astype(np.uint8))
        # GDAL writes a PNG row by row, where Pillow would need it whole in memory.
        with replacing(Path(f"{stem}.png")) as picture, rasterio.Env(GDAL_PAM_ENABLED=False):
            rasterio.shutil.copy(whole, picture, driver="PNG", zlevel=2, write_metadata_as_text=True)
        if image.raster.grid:
            with replacing(Path(f"{stem}.tif")) as mapped:
                shutil.copyfile(whole, mapped)


def _write_lines(path: Path, sheet: Sheet, lines: Lines) -> None:
    def feature(line: shapely.LineString) -> Feature:
        metres = length_m(sheet, line)
        shape = shapely.set_precision(sheet.ground.placed(line) if sheet.ground else line, 1e-8, "pointwise")
        return Feature(shape, {"length_m": metres and round(metres, 2), "length_px": round(line.length, 1)})

    write_geojson(path, map(feature, lines), **({} if sheet.ground else {"units": "pixels"}))
