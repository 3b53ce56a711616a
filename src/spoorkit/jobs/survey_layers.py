"""Put a survey into a project, as a layer of its map."""

import io
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from PIL import Image

from spoorkit.aerial.ground import M2_IN_HECTARE
from spoorkit.aerial.image import Reading
from spoorkit.aerial.inventory import Inventory, ModelRole
from spoorkit.aerial.picture import Mosaic, cover_colours
from spoorkit.core.stored_keys import FrozenRecord, make_stored_key
from spoorkit.formats.files import file_stamp, sha256_of
from spoorkit.jobs.counting import crops_of
from spoorkit.jobs.flight import Flight
from spoorkit.project.schema import Record
from spoorkit.project.store import Project
from spoorkit.project.survey_ingest import Find, Survey, get_finds_layer, save_survey

_MOST_CROPS = 20_000
"""The least sure finds get one."""
_POINT_RADIUS_PX = 8.0
type Features = list[dict[str, Any]]


def add_to_project(folder: Path, name: str, flight: Flight, reading: Reading) -> None:
    inventory = flight.inventory
    placed = {at: inventory.sheets[at] for at in inventory.surveyed if inventory.sheets[at].ground}
    if not placed:
        flight.note("No image has a place on the map, so nothing was added to the project.")
        return
    mosaic = Mosaic.of(list(placed.values()))
    Image.fromarray(mosaic.pixels).save(picture := io.BytesIO(), "WEBP", quality=80)
    finds = list(_finds(inventory, reading))
    times = [sheet.capture.captured_at for sheet in placed.values() if sheet.capture.captured_at]
    survey = Survey(
        name=name,
        flown_on=min(time.date().isoformat() for time in times) if times else None,
        image_digests=frozenset(sha256_of(Path(sheet.media.location)) for sheet in placed.values()),
        layer_models=_get_layer_models(inventory),
        hectares=inventory.placed({at: sheet.outline for at, sheet in placed.items()}).area / M2_IN_HECTARE,
        bounds=mosaic.bounds,
        left_out=len(flight.files) - len(placed),
        picture=picture.getvalue(),
        shapes=list(_shapes(inventory)),
    )

    def has_format_2_key(stored: Record) -> bool:
        # The stored shapes are hashed, because the last digits of an area change with the version of PROJ.
        files = [(sheet.media.name, file_stamp(sheet.media.location)) for sheet in placed.values()]
        stored_shapes = json.loads(stored.shapes)["features"]
        return bool(stored.key == _make_format_2_key(files, inventory.models, reading, len(finds), stored_shapes))

    with Project.open(folder) as project:
        if note := save_survey(project, survey, finds, has_format_2_key):
            flight.note(note)


def _get_layer_models(inventory: Inventory) -> dict[str, str]:
    layers_by_role = {
        ModelRole.COUNTS: [get_finds_layer(label) for label in (inventory.finds.labels if inventory.finds else ())],
        ModelRole.LAND_COVER: ["cover"],
        ModelRole.TRAILS: ["trails"],
    }
    return {layer: model for role, model in inventory.models.items() for layer in layers_by_role[role]}


def _make_format_2_key(
    files: list[tuple[str, tuple[int, int] | None]],
    models: Mapping[ModelRole, str],
    reading: Reading,
    find_count: int,
    shapes: Features,
) -> str:
    """Return the key that format 2 stored in `surveys.key`. Its text must not change."""
    read_options = FrozenRecord(
        "Reading",
        {"bands": reading.bands, "gsd_cm": reading.gsd_cm, "relief": reading.relief, "least_span": reading.least_span},
    )
    model_ids = {role.value: model_id for role, model_id in models.items()}
    return make_stored_key(files, model_ids, read_options, find_count, [shape["properties"] for shape in shapes])


def _finds(inventory: Inventory, reading: Reading) -> Iterator[Find]:
    if finds := inventory.finds:
        rows = finds.best[~np.isnan(finds.places[finds.best, 0])]
        rows = rows[np.argsort(finds.objects.scores[rows], kind="stable")]
        crops, classes = crops_of(inventory, rows[:_MOST_CROPS].tolist(), reading), finds.objects.classes
        radii_px = finds.objects.sizes.max(1) / 2
        for row in rows.tolist():
            ground = inventory.sheets[finds.sheets[row]].ground
            assert ground
            radius_m = float(radii_px[row] or _POINT_RADIUS_PX) * max(ground.pixel_m)
            label, kind, (longitude, latitude) = (
                finds.labels[classes[row]],
                finds.kinds[classes[row]],
                finds.places[row].tolist(),
            )
            score = round(float(finds.objects.scores[row]), 4)
            yield Find(label, kind.value, score, latitude, longitude, radius_m, crops.get(row))


def _shapes(inventory: Inventory) -> Iterator[dict[str, object]]:
    plane = inventory.plane
    assert plane

    def feature(flat: shapely.Geometry, **properties: object) -> dict[str, object]:
        shape = shapely.transform(flat, lambda metres: plane.to_wgs84(metres).round(7))
        return {"type": "Feature", "geometry": shapely.geometry.mapping(shape), "properties": properties}

    for label, colour in cover_colours(inventory.cover_labels).items():
        if (area := inventory.placed(inventory.cover_of(label))).area:
            yield feature(area, layer="cover", label=label, colour=colour, hectares=area.area / M2_IN_HECTARE)
    if (lines := inventory.placed(inventory.trail_shapes)).length:
        yield feature(lines, layer="trails", length_m=lines.length)
    for name, shape in inventory.fields.items():
        yield feature(plane.flat(shape), layer="fields", label=name)
