"""What counting, land cover and trails share: going through a survey's images tile by tile, and resuming."""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from spoorkit.aerial.ground import outline_of
from spoorkit.aerial.image import AerialImage, Reading
from spoorkit.aerial.inventory import Inventory, ModelRole, Sheet
from spoorkit.core.errors import MediaError, SpoorkitError
from spoorkit.core.observations import Media
from spoorkit.core.options import Device
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.core.words import listed
from spoorkit.formats.files import file_stamp
from spoorkit.formats.vectors import read_features
from spoorkit.jobs.journal import Journal
from spoorkit.media.photo import fitted
from spoorkit.media.raster import OVERVIEW_SIDE, Canvas, Patch
from spoorkit.models.engines.base import Network
from spoorkit.models.engines.choose import choose_engine
from spoorkit.models.home import key_of
from spoorkit.models.manifest import Resolution
from spoorkit.models.pack import Pack
from spoorkit.models.tiles import Tile, canvas_for, read_ahead

_FEW_IMAGES, _SMALLEST_THUMBNAIL = 3, 96
_BLURRED_FROM = 2.0


@dataclass(frozen=True)
class Flight:
    files: Sequence[Media]
    inventory: Inventory
    journal: Journal
    device: Device
    reporter: Reporter

    def load(self, pack: Pack, graph: str, role: ModelRole) -> Network:
        self.inventory.models[role] = pack.id
        return choose_engine(self.device, pack.folder / graph, self.reporter).load(pack.folder / graph, "fp32")

    def each[T](self, title: str, reading: Reading, work: Callable[[AerialImage], T]) -> dict[int, T]:
        """What `work` gives, by the number of each image's sheet. An image that fails is recorded, and has none."""
        inventory, done, remarks = self.inventory, {}, dict[str, list[str]]()
        numbers = {sheet.media: number for number, sheet in enumerate(inventory.sheets)}
        with (self.reporter if self._is_many else SILENT).task(title, len(self.files), "files") as advance:
            for media in self.files:
                advance(1)
                if media.name in inventory.failures:
                    continue
                try:
                    with reading.open(media) as image:
                        if image.raster.capture.truncated:
                            raise MediaError("the end of the photo is missing")
                        if not image.raster.overview.valid.any():
                            raise MediaError("every pixel is marked as no data")
                        found = work(image)
                        if media not in numbers:
                            inventory.sheets.append(self._sheet(image))
                            numbers[media] = len(inventory.sheets) - 1
                        done[numbers[media]] = found
                        unplaced = [f"It has {image.lack}, so it has no place on the map."] * (not image.ground)
                        for remark in (*image.raster.notes, *unplaced):
                            remarks.setdefault(remark, []).append(media.name)
                except MediaError as error:
                    inventory.failures[media.name] = str(error)
                    for earlier in (inventory.cover, inventory.trails):  # every total must be of the same ground
                        earlier.pop(numbers.get(media, -1), None)
        for remark, names in remarks.items():
            self.note(f"{names[0]}{f' and {len(names) - 1:,} more' * (len(names) > 1)}: {remark}")
        return done

    def tiles(
        self,
        title: str,
        image: AerialImage,
        canvas: Canvas,
        tiles: Sequence[Tile],
        what: object,
        compute: Callable[[Tile, Patch], NDArray[Any]],
    ) -> Iterator[tuple[Tile, NDArray[Any]]]:
        """`compute` for each tile. `what` stands for the model and settings; an earlier run's tiles are not redone."""
        keys = tile_keys(image, canvas, tiles, what)
        waiting = [tile for tile in tiles if not self.journal.has_tile(keys[tile])]
        title, earlier = f"{title}: {image.media.name}", len(tiles) - len(waiting)
        with (SILENT if self._is_many else self.reporter).task(title, len(tiles), "tiles", earlier) as advance:
            for tile in tiles if earlier else ():
                if saved := self.journal.tile(keys[tile]):
                    yield tile, np.load(io.BytesIO(saved))["values"]
            for tile, patch in read_ahead(canvas, waiting):
                self.keep(keys[tile], values := compute(tile, patch))
                yield tile, values
                advance(1)

    def keep(self, key: str, values: NDArray[Any]) -> None:
        np.savez_compressed(packed := io.BytesIO(), values=values)
        self.journal.add_tile(key, packed.getvalue())

    def canvas(self, image: AerialImage, trained: Resolution) -> Canvas:
        canvas = canvas_for(image.raster, trained, image.pixel_m)
        if min(canvas.scale) > _BLURRED_FROM * max(1.0, trained.scale):
            self.note("Some images are much coarser than those that the pack learnt from, so it will miss things.")
        if image.raster.grid and not trained.pixel_m:
            self.note(
                "The pack does not know what ground resolution it learnt at, so rasters are taken to have the same. "
                "If they do not, train it with --gsd-cm."
            )
        if trained.pixel_m and not image.pixel_m:
            self.note(
                "Some images do not record their ground resolution, so they are taken to have that of the training "
                "images. If they do not, give --gsd-cm."
            )
        return canvas

    def note(self, text: str) -> None:
        if text not in self.inventory.notes:
            self.inventory.notes.append(text)
            self.reporter.say(text)

    @property
    def _is_many(self) -> bool:
        return len(self.files) > _FEW_IMAGES

    def _sheet(self, image: AerialImage) -> Sheet:
        pixels, valid = image.raster.overview
        side = min(max(valid.shape), max(_SMALLEST_THUMBNAIL, round(1.5 * OVERVIEW_SIDE / math.sqrt(len(self.files)))))
        thumbnail = Patch(fitted(pixels, side), fitted(255 * valid.astype(np.uint8), side) > 127)
        return Sheet(
            image.media, image.raster.capture, image.ground, image.pixel_m, outline_of(image.raster), thumbnail
        )


def tile_keys(image: AerialImage, canvas: Canvas, tiles: Sequence[Tile], what: object) -> dict[Tile, str]:
    media = image.media
    stamp = key_of(media.name, media.stamp or file_stamp(media.location), canvas.width, canvas.height, what)
    return {tile: f"{stamp} {tile}" for tile in tiles}


def read_fields(path: Path, reporter: Reporter) -> dict[str, shapely.Geometry]:
    """Outlines that share a name are one field."""
    parts: dict[str, list[shapely.Geometry]] = {}
    lines = []
    for number, feature in enumerate(read_features(path), 1):
        shape = shapely.make_valid(feature.shape, method="structure")
        name = feature.first_of("name", "field", "field_name", "paddock", "label", "id") or f"field {number}"
        if areas := [part for part in shapely.get_parts(shapely.get_parts(shape)) if part.area]:
            parts.setdefault(name, []).extend(areas)
        elif shapely.length(shape):
            lines.append(name)
    if not parts:
        raise SpoorkitError(f"{path} has no polygons. Draw each field as a closed area, not as a line.")
    if lines:
        reporter.say(f"No totals for {listed(lines)}: in {path.name} they are lines, not closed areas.")
    return {name: shapely.union_all(own) for name, own in parts.items()}
