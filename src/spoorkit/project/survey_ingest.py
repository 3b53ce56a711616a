"""Store an aerial survey. A survey is identified by its images, so analysing them again updates it.

A find that has a review is never changed or removed by a repeat. Neither is one that a person added, which has no
detected position.
"""

import json
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import select

from spoorkit.core.stored_keys import make_stored_key
from spoorkit.models.objects import one_to_one
from spoorkit.project.schema import Record
from spoorkit.project.schema.aerial import survey_crops, survey_finds, survey_reviews, surveys
from spoorkit.project.store import Project, Write

METRES_PER_DEGREE = 111_320
_BOUNDS_TOLERANCE_DEGREES = 1e-7
_IDS_PER_STATEMENT = 5_000
_FINDS_LAYER_PREFIX = "finds:"


@dataclass(frozen=True)
class Survey:
    name: str
    flown_on: str | None
    image_digests: frozenset[str]
    layer_models: dict[str, str]
    """The model of each layer that this run computed: `cover`, `trails`, and `get_finds_layer` of each label."""
    hectares: float
    bounds: tuple[float, float, float, float]
    """West, south, east and north."""
    left_out: int
    picture: bytes
    shapes: list[dict[str, Any]]
    """GeoJSON features, each with the property `layer`."""


class Find(NamedTuple):
    label: str
    kind: str
    score: float
    latitude: float
    longitude: float
    radius_m: float
    """A stored find within this distance is the same object."""
    crop: bytes | None


def get_finds_layer(label: str) -> str:
    return _FINDS_LAYER_PREFIX + label.casefold()


def list_counted_labels(survey: Record) -> set[str]:
    """Return the case-folded labels that a stored survey's models can detect. Format 2 did not record them."""
    layers = json.loads(survey.layer_models or "{}")
    return {layer.removeprefix(_FINDS_LAYER_PREFIX) for layer in layers if layer.startswith(_FINDS_LAYER_PREFIX)}


def save_survey(
    project: Project, survey: Survey, finds: Sequence[Find], has_format_2_key: Callable[[Record], bool]
) -> str | None:
    """Add the survey, or update the stored surveys whose images it includes and merge them into one.

    Args:
        finds: In ascending order of score, so that their IDs say nothing about their positions.
        has_format_2_key: Whether a survey that was stored without image digests has the key of these files.

    Returns:
        A note for the user if the project had any of the images.
    """
    with project.write() as write:
        included, note = [], None
        columns = (column for column in surveys.c if column.name not in ("picture", "shapes"))
        for row in write.db.execute(select(*columns).order_by(surveys.c.id)).all():
            digests = set(json.loads(row.image_digests or "[]"))
            if digests > survey.image_digests:
                return f"The project was not changed: these images are part of its survey '{row.name}'. Run all of it."
            if (digests and digests <= survey.image_digests) or _has_same_bounds(row, survey):
                stored = write.db.execute(select(surveys).where(surveys.c.id == row.id)).one()
                # The picture also identifies images whose metadata was edited.
                is_same_picture = (stored.picture, stored.flown_on) == (survey.picture, survey.flown_on)
                if is_same_picture or (digests <= survey.image_digests if digests else has_format_2_key(stored)):
                    included.append(stored)
                    continue
            if shared_count := len(digests & survey.image_digests):
                note = f"{shared_count:,} of the images are also in the survey '{row.name}', and are counted in both."
        if not included:
            _insert_finds(write, write.insert(surveys, name=survey.name, **_build_values(write, survey, [])), finds)
            return note
        values, survey_id = _build_values(write, survey, included), included[0].id
        _merge_surveys(write, survey_id, [row.id for row in included[1:]])
        write.db.execute(surveys.update().where(surveys.c.id == survey_id).values(values))
        other_layers = json.loads(values["layer_models"]).keys() - survey.layer_models.keys()
        added_count, removed_count = _replace_finds(write, survey_id, finds, survey.layer_models, other_layers)
    if not (added_count or removed_count):
        return note or "The project has this survey already."
    update = f"Updated the survey '{included[0].name}': {added_count:,} finds added and {removed_count:,} removed."
    return " ".join(filter(None, (update, "Reviewed finds were kept.", note)))


def _has_same_bounds(row: Record, survey: Survey) -> bool:
    return math.dist((row.west, row.south, row.east, row.north), survey.bounds) < _BOUNDS_TOLERANCE_DEGREES


def _build_values(write: Write, survey: Survey, stored_surveys: Sequence[Record]) -> dict[str, Any]:
    """Return the survey's columns, with the stored layers that this run did not compute."""
    shapes_by_layer: dict[str, list[dict[str, Any]]] = {}
    layer_models: dict[str, str] = {}
    for stored in stored_surveys:
        stored_shapes = _group_by_layer(json.loads(stored.shapes)["features"])
        shapes_by_layer |= stored_shapes
        if stored.layer_models:
            layer_models |= json.loads(stored.layer_models)
        else:  # format 2 does not say which model made which layer
            labels = write.db.scalars(select(survey_finds.c.label).distinct().filter_by(survey_id=stored.id))
            layer_models |= dict.fromkeys([*map(get_finds_layer, labels), *stored_shapes], stored.models)
    layer_models = {layer: model for layer, model in (layer_models | survey.layer_models).items() if layer != "fields"}
    shapes_by_layer |= {layer: [] for layer in survey.layer_models} | _group_by_layer(survey.shapes)
    shapes = [shape for layer_shapes in shapes_by_layer.values() for shape in layer_shapes]
    digests = sorted(survey.image_digests)
    return {
        "key": make_stored_key(digests),
        "image_digests": json.dumps(digests),
        "layer_models": json.dumps(layer_models),
        "models": ", ".join(dict.fromkeys(", ".join(layer_models.values()).split(", "))),
        "flown_on": survey.flown_on,
        "hectares": survey.hectares,
        **dict(zip(("west", "south", "east", "north"), survey.bounds, strict=True)),
        "left_out": survey.left_out,
        "picture": survey.picture,
        "shapes": json.dumps({"type": "FeatureCollection", "features": shapes}),
    }


def _group_by_layer(shapes: Sequence[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    shapes_by_layer: dict[str, list[dict[str, Any]]] = {}
    for shape in shapes:
        shapes_by_layer.setdefault(shape["properties"]["layer"], []).append(shape)
    return shapes_by_layer


def _merge_surveys(write: Write, survey_id: int, other_ids: Sequence[int]) -> None:
    """Move the other surveys' finds to `survey_id`. Of identical finds, the one reviewed last is kept."""
    if not other_ids:
        return
    write.db.execute(survey_finds.update().where(survey_finds.c.survey_id.in_(other_ids)).values(survey_id=survey_id))
    write.db.execute(surveys.delete().where(surveys.c.id.in_(other_ids)))
    kept_ids: dict[tuple[object, ...], int] = {}
    duplicate_ids = []
    for row in sorted(_read_finds(write, survey_id), key=lambda row: -(row.last_review_id or 0)):
        kept_id = kept_ids.setdefault((row.label, row.detected_latitude, row.detected_longitude), row.id)
        if kept_id != row.id and row.detected_latitude is not None:
            duplicate_ids.append(row.id)
            if row.last_review_id:
                write.db.execute(survey_reviews.update().filter_by(find_id=row.id).values(find_id=kept_id))
    _delete_finds(write, duplicate_ids)


def _replace_finds(
    write: Write, survey_id: int, finds: Sequence[Find], layers: Collection[str], other_layers: Collection[str]
) -> tuple[int, int]:
    """Replace the unreviewed finds of `layers` with `finds`. Return the numbers of objects added and removed.

    The finds of `other_layers` belong to another pack, and are never matched.
    """
    stored = [row for row in _read_finds(write, survey_id) if get_finds_layer(row.label) not in other_layers]
    reviewed = [row for row in stored if row.last_review_id or row.detected_latitude is None]
    reviewed_ids = {row.id for row in reviewed}
    replaceable = [row for row in stored if row.id not in reviewed_ids and get_finds_layer(row.label) in layers]
    # A person can review a subset of neighbouring finds, so all of them compete for each new find.
    matches = _match_finds([*reviewed, *replaceable], finds)
    unchanged_ids, new_finds = set(), []
    for index, find in enumerate(finds):
        row = matches.get(index)
        if row and (row.id in reviewed_ids or (row.label, row.score) == (find.label, find.score)):
            unchanged_ids.add(row.id)
        else:
            new_finds.append(find)
    _insert_finds(write, survey_id, new_finds)  # before the deletion, so that no ID is reused
    _delete_finds(write, [row.id for row in replaceable if row.id not in unchanged_ids])
    matched_ids = {row.id for row in matches.values()}
    return len(finds) - len(matches), sum(row.id not in matched_ids for row in replaceable)


def _read_finds(write: Write, survey_id: int) -> Sequence[Record]:
    review_ids = select(survey_reviews.c.id).where(survey_reviews.c.find_id == survey_finds.c.id)
    last_review_id = review_ids.order_by(survey_reviews.c.id.desc()).limit(1).scalar_subquery().label("last_review_id")
    query = select(survey_finds, last_review_id).where(survey_finds.c.survey_id == survey_id)
    return write.db.execute(query.order_by(survey_finds.c.id)).all()


def _match_finds(stored: Sequence[Record], finds: Sequence[Find]) -> dict[int, Record]:
    """Pair each index of `finds` with at most one stored find within its radius, nearest pairs first."""
    if not (stored and finds):
        return {}
    from scipy.spatial import KDTree  # slow to import

    # A moved find is looked up both where it was detected and where it is now.
    anchors = [
        (index, position)
        for index, row in enumerate(stored)
        for position in {(row.latitude, row.longitude), (row.detected_latitude, row.detected_longitude)}
        if position[0] is not None
    ]
    scale = METRES_PER_DEGREE * np.array([1, math.cos(math.radians(finds[0].latitude))])
    tree = KDTree(scale * [position for _, position in anchors])
    distances, indices = tree.query(scale * [(find.latitude, find.longitude) for find in finds], k=[1, 2, 3])
    find_indices, ranks = np.nonzero(distances <= [[find.radius_m] for find in finds])
    stored_indices = np.array([index for index, _ in anchors])[indices[find_indices, ranks]]
    order = np.argsort(distances[find_indices, ranks], kind="stable")
    pairs = one_to_one(np.column_stack([find_indices, stored_indices])[order])
    return {find_index: stored[stored_index] for find_index, stored_index in pairs.tolist()}


def _insert_finds(write: Write, survey_id: int, finds: Sequence[Find]) -> None:
    numbered = list(enumerate(finds, write.next_id(survey_finds)))
    rows = [
        {
            "id": find_id,
            "survey_id": survey_id,
            "label": find.label,
            "kind": find.kind,
            "score": find.score,
            "latitude": find.latitude,
            "longitude": find.longitude,
            "detected_latitude": find.latitude,
            "detected_longitude": find.longitude,
            "rejected": False,
        }
        for find_id, find in numbered
    ]
    write.insert_many(survey_finds, rows)
    crops = [{"id": find_id, "find_id": find_id, "jpeg": find.crop} for find_id, find in numbered if find.crop]
    write.insert_many(survey_crops, crops)


def _delete_finds(write: Write, find_ids: Sequence[int]) -> None:
    for batch in batched(find_ids, _IDS_PER_STATEMENT, strict=False):
        write.db.execute(survey_crops.delete().where(survey_crops.c.find_id.in_(batch)))
        write.db.execute(survey_finds.delete().where(survey_finds.c.id.in_(batch)))
