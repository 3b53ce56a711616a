"""Aerial surveys in a project, as a gate shows them.

Without exact access, all of a survey lies at one point of the grid: its middle, snapped. Snapping each find would
show where a survey crosses a line of the grid. The picture and the shapes are withheld, since they are maps.
"""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Select, func, select, true

from spoorkit.core.errors import ConflictError
from spoorkit.core.observations import Kind, kind_of_name
from spoorkit.project.gate import Gate, GatedCoordinate, GatedText
from spoorkit.project.schema import Record
from spoorkit.project.schema.aerial import survey_crops, survey_finds, survey_reviews, surveys
from spoorkit.project.store import Write
from spoorkit.project.survey_ingest import list_counted_labels
from spoorkit.project.versions import compute_version, require_version

Bounds = tuple[float, float, float, float]
LAST_REVIEW_ID = (
    select(func.max(survey_reviews.c.id))
    .where(survey_reviews.c.find_id == survey_finds.c.id)
    .scalar_subquery()
    .label("last_review_id")
)
_LISTED = [column for column in surveys.c if column.name not in ("picture", "shapes", "image_digests")]


@dataclass(frozen=True)
class LabelCount:
    label: str
    counted: int
    rejected: int
    added: int
    """How many of `counted` a person added."""


@dataclass(frozen=True)
class SurveySummary:
    id: int
    version: str
    name: GatedText
    flown_on: str | None
    models: str
    hectares: float
    left_out: int
    latitude: GatedCoordinate
    longitude: GatedCoordinate
    bounds: list[list[GatedCoordinate | None]] | None
    """The south-west and north-east corners, as latitude and longitude. None without exact access."""
    counts: list[LabelCount]
    last_find_id: int


@dataclass(frozen=True)
class SurveyFind:
    id: int
    version: str
    label: str
    score: float | None
    """None for a find that a person added."""
    rejected: bool
    has_crop: bool
    latitude: GatedCoordinate | None
    longitude: GatedCoordinate | None


@dataclass(frozen=True)
class FieldTotal:
    name: GatedText
    counts: dict[str, int]


def remove_survey(write: Write, gate: Gate, author: str, survey_id: int, version: str) -> None:
    """Delete a survey with its finds and their reviews, unless it has changed since `version`."""
    if not (summaries := list_surveys(write.db, gate, survey_id)):
        raise ConflictError("There is no such survey: someone else has removed it.")
    require_version(version, summaries[0].version, "this survey")
    find_ids = select(survey_finds.c.id).where(survey_finds.c.survey_id == survey_id)
    for table in (survey_reviews, survey_crops):
        write.db.execute(table.delete().where(table.c.find_id.in_(find_ids)))
    write.db.execute(survey_finds.delete().where(survey_finds.c.survey_id == survey_id))
    write.db.execute(surveys.delete().where(surveys.c.id == survey_id))
    write.log(author, "remove survey", str(survey_id))


def list_surveys(db: Connection, gate: Gate, survey_id: int | None = None) -> list[SurveySummary]:
    """Return all surveys, newest first, or only `survey_id`."""
    finds = survey_finds.c
    totals = select(
        finds.survey_id,
        finds.label,
        func.count().filter(~finds.rejected).label("counted"),
        func.count().filter(finds.rejected).label("rejected"),
        func.count().filter(~finds.rejected, finds.detected_latitude.is_(None)).label("added"),
        func.max(finds.id).label("last_id"),
    ).where(match_visible_finds(gate))
    rows = select(*_LISTED).order_by(surveys.c.id.desc())
    if survey_id is not None:
        totals = totals.where(finds.survey_id == survey_id)
        rows = rows.where(surveys.c.id == survey_id)
    totals_by_survey = defaultdict[int, list[Record]](list)
    for total in db.execute(totals.group_by(finds.survey_id, finds.label)):
        totals_by_survey[total.survey_id].append(total)
    return [_summarize_survey(row, totals_by_survey[row.id], gate) for row in db.execute(rows)]


def _summarize_survey(row: Record, totals: list[Record], gate: Gate) -> SurveySummary:
    counts = [LabelCount(total.label, total.counted, total.rejected, total.added) for total in totals]
    # A label with no find is listed too, so that missed objects can be added to it.
    for label in list_counted_labels(row) - {count.label.casefold() for count in counts}:
        if gate.access.people or kind_of_name(label) is not Kind.HUMAN:
            counts.append(LabelCount(label, 0, 0, 0))
    counts.sort(key=lambda count: count.label)
    centre = (row.south + row.north) / 2, ((row.west + row.east) / 2 + 180) % 360 - 180
    latitude, longitude = gate.filter_position(*centre)
    corners = [(row.south, row.west), (row.north, row.east)]
    bounds = [[gate.filter_coordinate(degrees) for degrees in corner] for corner in corners]
    return SurveySummary(
        id=row.id,
        version=compute_version(row.models, counts),
        name=gate.filter_name(row.name, "Survey", row.id),
        flown_on=row.flown_on,
        models=row.models,
        hectares=float(f"{row.hectares:.4g}"),
        left_out=row.left_out,
        latitude=latitude,
        longitude=longitude,
        bounds=bounds if gate.access.exact else None,
        counts=counts,
        last_find_id=max((total.last_id for total in totals), default=0),
    )


def list_finds(
    db: Connection, gate: Gate, survey_id: int, bounds: Bounds | None, offset: int, limit: int
) -> list[SurveyFind]:
    """Return finds in ascending order of score. `bounds` is west, south, east and north, and needs exact access."""
    finds = survey_finds.c
    query = _select_finds(gate).where(finds.survey_id == survey_id)
    if bounds and gate.access.exact:
        query = query.where(finds.longitude.between(*bounds[::2]), finds.latitude.between(*bounds[1::2]))
    rows = db.execute(query.order_by(finds.score, finds.id).offset(offset).limit(limit))
    return [_describe_find(row, gate) for row in rows]


def get_find(db: Connection, gate: Gate, find_id: int) -> SurveyFind | None:
    row = db.execute(_select_finds(gate).where(survey_finds.c.id == find_id)).first()
    return _describe_find(row, gate) if row else None


def _select_finds(gate: Gate) -> Select[*tuple[Any, ...]]:
    has_crop = select(survey_crops.c.id).where(survey_crops.c.find_id == survey_finds.c.id).exists()
    return select(survey_finds, LAST_REVIEW_ID, has_crop.label("has_crop")).where(match_visible_finds(gate))


def _describe_find(row: Record, gate: Gate) -> SurveyFind:
    return SurveyFind(
        id=row.id,
        version=compute_version(row.last_review_id),
        label=row.label,
        score=None if row.detected_latitude is None else row.score,
        rejected=row.rejected,
        has_crop=row.has_crop,
        latitude=gate.filter_coordinate(row.latitude),
        longitude=gate.filter_coordinate(row.longitude),
    )


def list_field_totals(db: Connection, gate: Gate, survey_id: int) -> list[FieldTotal]:
    """Return the counts inside each of the survey's fields, in the order of its shapes. Empty without exact access."""
    features = json.loads(get_shapes(db, gate, survey_id) or "{}").get("features", [])
    if not (fields := [feature for feature in features if feature["properties"]["layer"] == "fields"]):
        return []
    import shapely  # slow to import

    finds = survey_finds.c
    query = select(finds.label, finds.longitude, finds.latitude).filter_by(survey_id=survey_id, rejected=False)
    rows = db.execute(query.where(match_visible_finds(gate))).all()
    points = shapely.points(np.array([row[1:] for row in rows]).reshape(-1, 2))
    shapes = [shapely.geometry.shape(field["geometry"]) for field in fields]
    counts = [Counter[str]() for _ in fields]
    for field_index, find_index in shapely.STRtree(points).query(shapes, "intersects").T.tolist():
        counts[field_index][rows[find_index].label] += 1
    return [
        FieldTotal(gate.require_exact_text(field["properties"]["label"]), dict(sorted(count.items())))
        for field, count in zip(fields, counts, strict=True)
    ]


def get_picture(db: Connection, gate: Gate, survey_id: int) -> bytes | None:
    return db.scalar(select(surveys.c.picture).where(surveys.c.id == survey_id)) if gate.access.exact else None


def get_shapes(db: Connection, gate: Gate, survey_id: int) -> str | None:
    return db.scalar(select(surveys.c.shapes).where(surveys.c.id == survey_id)) if gate.access.exact else None


def get_crop(db: Connection, gate: Gate, find_id: int) -> bytes | None:
    query = select(survey_crops.c.jpeg).join(survey_finds).where(survey_finds.c.id == find_id)
    crop: bytes | None = db.scalar(query.where(match_visible_finds(gate)))
    return crop


def match_visible_finds(gate: Gate) -> ColumnElement[bool]:
    return true() if gate.access.people else survey_finds.c.kind != Kind.HUMAN.value
