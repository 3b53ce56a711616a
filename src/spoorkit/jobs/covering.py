"""Land cover: a classifier of patches, run over a raster."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import shapely
from PIL import ImageColor
from rasterio import Affine
from rasterio.features import shapes

from spoorkit.aerial.ground import outline_of
from spoorkit.aerial.image import AerialImage, Reading
from spoorkit.aerial.inventory import ModelRole
from spoorkit.aerial.picture import UNKNOWN_COVER, cover_colours
from spoorkit.core.boxes import WHOLE_IMAGE
from spoorkit.core.errors import MediaError, SpoorkitError
from spoorkit.core.limits import MAX_COVER_PATCHES
from spoorkit.core.observations import Media
from spoorkit.formats.files import replacing
from spoorkit.jobs.flight import Flight
from spoorkit.media.geotiff import write_window, writing_band
from spoorkit.media.photo import Pixels
from spoorkit.media.raster import Canvas, MapGrid, Patch, Window
from spoorkit.models.classifier import Classifier
from spoorkit.models.labels import PackLabels
from spoorkit.models.manifest import ClassifierStage, DetectorStage
from spoorkit.models.pack import Pack
from spoorkit.models.tiles import Tile, make_tiles

NO_DATA, UNKNOWN = 0, 255
CLASS_RASTER_SIGNATURE = rb'<Item name="class_255">'
_LEAST_DATA = 0.2
"""A patch with less than this share of data is not named."""


def map_cover(
    flight: Flight, pack: Pack, reading: Reading, patch_px: float | None, out_of: Callable[[Media], Path]
) -> None:
    stage = pack.stage(ClassifierStage)
    labels = [taxon.label for taxon in PackLabels(pack).by_stage[0]]
    if pack.stages(DetectorStage) or len(labels) >= UNKNOWN:
        raise SpoorkitError(
            f"The pack '{pack.manifest.name}' is no classifier of land cover. Make one from a folder of patches for "
            "each class, with: spoorkit train classifier"
        )
    if patch_px is not None and not patch_px >= 8:
        raise SpoorkitError("A patch's side is in the raster's pixels, and is 8 or more.")
    classify = Classifier(stage, flight.load(pack, stage.graph, ModelRole.LAND_COVER), len(labels))
    names = dict(enumerate(labels, 1)) | {UNKNOWN: UNKNOWN_COVER}

    def name_patch(_: Tile, patch: Patch) -> Pixels:
        pixels, valid = patch
        if valid.mean() < _LEAST_DATA:
            return np.array(UNKNOWN if valid.any() else NO_DATA, np.uint8)
        pixels[~valid] = pixels[valid].mean(0)
        logits, familiar = classify(pixels, WHOLE_IMAGE)
        return np.array(logits.argmax() + 1 if familiar else UNKNOWN, np.uint8)

    def work(image: AerialImage) -> dict[str, shapely.Geometry]:
        columns, rows = _patches_in(image, stage, patch_px, flight)
        canvas, classes = (
            Canvas(image.raster, columns * stage.size, rows * stage.size),
            np.zeros((rows, columns), np.uint8),
        )
        tiles = make_tiles(canvas.width, canvas.height, stage.size, 0)
        for tile, number in flight.tiles("Land cover", image, canvas, tiles, (pack.id, reading), name_patch):
            classes[tile.core.top // stage.size, tile.core.left // stage.size] = number
        to_pixels = Affine.scale(image.raster.size[0] / columns, image.raster.size[1] / rows)
        grid = image.raster.grid
        grid = grid and MapGrid(tuple(Affine(*grid.transform) @ to_pixels)[:6], grid.crs)
        _write_classes(out_of(image.media), classes, names, grid)
        parts: dict[str, list[shapely.Geometry]] = {name: [] for name in names.values()}
        for part, number in shapes(classes, classes != NO_DATA, transform=to_pixels):
            parts[names[int(number)]].append(shapely.geometry.shape(part))
        outline = outline_of(image.raster)
        return {name: shapely.union_all(own).intersection(outline) for name, own in parts.items()}

    flight.inventory.cover = flight.each("Land cover", reading, work)
    if any(own[UNKNOWN_COVER].area for own in flight.inventory.cover.values()):
        flight.note(f"'{UNKNOWN_COVER}' is ground unlike any that the pack learnt from, or a sliver at the edge.")


def _patches_in(image: AerialImage, stage: ClassifierStage, given: float | None, flight: Flight) -> tuple[int, int]:
    """Across and down. They are stretched a little, so that a whole number of them fills the raster."""
    pixel_m = np.array(image.pixel_m or (1, 1))
    if stage.patch_m and image.pixel_m and not given:
        sides = stage.patch_m / pixel_m
    else:
        sides = (given or stage.patch_px or stage.size) * pixel_m.max() / pixel_m
        if image.pixel_m and not given:
            flight.note(
                f"The pack does not know how much ground its patches showed, so each is taken to be {sides[0]:.0f} "
                f"pixels, or {sides[0] * pixel_m[0]:,.0f} m. Set it with --patch-px, or train with --gsd-cm."
            )
    columns, rows = (image.raster.size / sides).round().clip(min=1).astype(int).tolist()
    if columns * rows > MAX_COVER_PATCHES or sides.min() < 4:
        raise MediaError(
            f"a patch is only {sides.min():.0f} of its pixels across, which makes {columns * rows:,} of them"
        )
    return columns, rows


def _write_classes(path: Path, classes: Pixels, names: dict[int, str], grid: MapGrid | None) -> None:
    colours, size = cover_colours(list(names.values())), (classes.shape[1], classes.shape[0])
    with replacing(path) as scratch, writing_band(scratch, size, grid, nodata=NO_DATA, photometric="palette") as file:
        file.write_colormap(1, {number: ImageColor.getrgb(colours[name]) for number, name in names.items()})
        file.update_tags(**{f"class_{number}": name for number, name in names.items()})
        write_window(file, Window(0, 0, *size), classes)
