"""Reject, move and add the finds of an aerial survey. Each change appends a review."""

import math
import time

from sqlalchemy import select

from spoorkit.core.errors import ConflictError, SpoorkitError
from spoorkit.core.observations import kind_of_name
from spoorkit.project.gate import Gate
from spoorkit.project.schema import Record
from spoorkit.project.schema.aerial import survey_finds, survey_reviews, surveys
from spoorkit.project.store import Write
from spoorkit.project.survey_ingest import METRES_PER_DEGREE
from spoorkit.project.surveys import LAST_REVIEW_ID, list_surveys, match_visible_finds
from spoorkit.project.versions import compute_version, require_version

_SAME_OBJECT_M = 2
"""Two people who add a find this close together have probably clicked the same object."""
_ADDED_SCORE = 1.0


def set_rejected(write: Write, gate: Gate, author: str, find_id: int, version: str, rejected: bool) -> None:
    _require_find(write, gate, find_id, version)
    _record_review(write, author, find_id, rejected)


def move_find(
    write: Write, gate: Gate, author: str, find_id: int, version: str, latitude: float, longitude: float
) -> None:
    """Set the find's position. The position at which it was detected is kept."""
    find = _require_find(write, gate, find_id, version)
    longitude = _check_position(write, gate, find.survey_id, latitude, longitude)
    _record_review(write, author, find_id, find.rejected, latitude=latitude, longitude=longitude)


def add_find(
    write: Write, gate: Gate, author: str, survey_id: int, label: str, latitude: float, longitude: float, last_id: int
) -> int:
    """Add an object that the model missed, and return its id.

    Args:
        label: One of the labels that the survey counts.
        last_id: The survey's `last_find_id` as the author saw it.

    Raises:
        ConflictError: If a find has been added at this position since `last_id`.
    """
    longitude = _check_position(write, gate, survey_id, latitude, longitude)
    (survey,) = list_surveys(write.db, gate, survey_id)
    if label not in (count.label for count in survey.counts):
        raise SpoorkitError(f"This survey does not count the label '{label}'.")
    finds = survey_finds.c
    newer = select(survey_finds).where(finds.survey_id == survey_id, finds.id > last_id, match_visible_finds(gate))
    for find in write.db.execute(newer):
        east_degrees = (find.longitude - longitude) * math.cos(math.radians(latitude))
        if math.hypot(find.latitude - latitude, east_degrees) * METRES_PER_DEGREE < _SAME_OBJECT_M:
            raise ConflictError("Someone else has just added a find here, so yours was not added. Check the map.")
    kind = write.db.scalar(select(finds.kind).filter_by(survey_id=survey_id, label=label).limit(1))
    find_id = write.insert(
        survey_finds,
        survey_id=survey_id,
        label=label,
        kind=kind or kind_of_name(label).value,
        score=_ADDED_SCORE,
        latitude=latitude,
        longitude=longitude,
        rejected=False,
    )
    _record_review(write, author, find_id, False)
    return find_id


def _require_find(write: Write, gate: Gate, find_id: int, version: str) -> Record:
    query = select(survey_finds, LAST_REVIEW_ID).where(survey_finds.c.id == find_id, match_visible_finds(gate))
    if (find := write.db.execute(query).first()) is None:
        raise ConflictError("There is no such find. Its survey may have been removed or counted again.")
    require_version(version, compute_version(find.last_review_id), "this find")
    return find


def _check_position(write: Write, gate: Gate, survey_id: int, latitude: float, longitude: float) -> float:
    """Refuse a position outside the survey, and return `longitude` in the range -180 to 180."""
    if not gate.access.exact:  # a refusal for other users would reveal the survey's bounds
        raise SpoorkitError("Adding or moving a find needs an account that sees exact positions.")
    columns = surveys.c.west, surveys.c.south, surveys.c.east, surveys.c.north
    if (bounds := write.db.execute(select(*columns).where(surveys.c.id == survey_id)).first()) is None:
        raise ConflictError("There is no such survey: someone else has removed it.")
    if not bounds.south <= latitude <= bounds.north or (longitude - bounds.west) % 360 > bounds.east - bounds.west:
        raise SpoorkitError("That position is outside the survey.")
    return longitude if abs(longitude) <= 180 else (longitude + 180) % 360 - 180


def _record_review(write: Write, author: str, find_id: int, rejected: bool, **position: float) -> None:
    write.db.execute(survey_finds.update().filter_by(id=find_id).values(rejected=rejected, **position))
    write.insert(survey_reviews, find_id=find_id, rejected=rejected, author=author, made_at=int(time.time()))
