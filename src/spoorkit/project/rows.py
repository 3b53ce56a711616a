"""Observations and media in full, as a gate shows them."""

import json
from collections import namedtuple
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, case, func, select

from spoorkit.core.boxes import WHOLE_IMAGE, Box
from spoorkit.core.clock import iso
from spoorkit.core.observations import Kind
from spoorkit.media.discover import is_video, natural_order
from spoorkit.project.database import chunks
from spoorkit.project.gate import Filter, Gate, GatedCoordinate, GatedText
from spoorkit.project.labels import UNCLASSIFIED
from spoorkit.project.schema import Record, Status, events, labels, media, observations
from spoorkit.project.snapshot import NONE

Sort = Literal["time", "score", "label", "site", "status"]
_LATEST = 2**32 - 1
_MEDIA_FACTS = (
    media.c.name,
    media.c.time,
    media.c.utc_offset_s,
    media.c.sha256,
    media.c.has_gps,
    media.c.error,
    media.c.width.label("media_width"),
    media.c.height.label("media_height"),
    media.c.frame_rate,
    media.c.frames,
    media.c.extra.is_not(None).label("media_extra"),
)
_siblings = media.alias()
# To picture an observation of a whole event.
_FIRST_MEDIA = case(
    (
        observations.c.media_id.is_(None),
        select(func.min(_siblings.c.id)).where(_siblings.c.event_id == events.c.id).scalar_subquery(),
    )
).label("first_media")
_FULL = select(
    observations,
    *_MEDIA_FACTS,
    _FIRST_MEDIA,
    events.c.deployment_id,
    events.c.starts,
    events.c.ends,
    events.c.has_person,
    events.c.clock_corrected,
).select_from(observations.join(events).outerjoin(media, observations.c.media_id == media.c.id))
_plain_row: Callable[[Record], Any] = namedtuple("Row", _FULL.selected_columns.keys())._make  # type: ignore[attr-defined]
"""An export reads some sixty fields of each row, which is quicker from a tuple than from SQLAlchemy's own rows."""


def fetch(db: Connection, gate: Gate, ids: Iterable[int]) -> Iterator[Record]:
    """Raw rows, in the order of `ids`. Their text must still go through the gate."""
    for chunk in chunks(ids):
        found = {row.id: row for row in map(_plain_row, db.execute(_FULL.where(observations.c.id.in_(chunk))))}
        # Checked again, because the database may be ahead of the snapshot.
        yield from (found[one] for one in chunk if one in found and _still_shown(gate, found[one]))


def _still_shown(gate: Gate, row: Record) -> bool:
    return (
        gate.shows_event(row.has_person)
        and row.deployment_id in gate.deployments
        and row.label_id in gate.snapshot.labels
    )


def box_of(row: Record) -> Box:
    """The part of its picture that an observation is about."""
    return Box(row.x, row.y, row.width, row.height) if row.width else WHOLE_IMAGE


def offset_for(gate: Gate, row: Record, deployment_id: int) -> int | None:
    """The file's own offset from UTC, or else its deployment's."""
    own: int | None = row.utc_offset_s
    return gate.deployments[deployment_id].utc_offset_s if own is None else own


@dataclass  # not frozen, which would slow an export of a million rows
class ObservationResponse:
    id: int
    score: float | None
    frame: int | None
    count: int | None
    sex: str | None
    individual: str | None
    repeated: bool
    detection_score: float | None
    origin: int
    event: int
    media: int | None
    first_media: int | None
    file: GatedText | None
    captured_at: str | None
    kind: str
    label: str
    label_id: int
    scientific_name: str
    predicted_label: str | None
    box: list[float] | None
    status: str
    source: str | None
    model: str | None
    reviewer: GatedText | None
    note: GatedText | None
    error: GatedText | None
    site: GatedText
    site_id: int
    latitude: GatedCoordinate | None
    longitude: GatedCoordinate | None


@dataclass(frozen=True)
class MediaResponse:
    id: int
    file: GatedText
    captured_at: str | None
    video: bool
    frames: list[int]
    error: GatedText


@dataclass(frozen=True)
class EventResponse:
    id: int
    site: GatedText
    starts: str | None
    certainty: float
    media: list[MediaResponse]
    observations: list[ObservationResponse]


def describe_observation(gate: Gate, row: Record, reader: str | None = None) -> ObservationResponse:
    """Return a row from `fetch` as `gate` shows it. The account `reader` can always read its own notes."""
    label, deployment = gate.snapshot.labels[row.label_id], gate.deployments[row.deployment_id]
    predicted = gate.snapshot.labels.get(row.predicted_label_id)
    return ObservationResponse(
        id=row.id,
        score=row.score,
        frame=row.frame,
        count=cast("int | None", row.count),  # the column, which hides the tuple's method
        sex=row.sex,
        individual=row.individual,
        repeated=row.repeated,
        detection_score=row.detection_score,
        origin=row.origin_id,
        event=row.event_id,
        media=row.media_id,
        first_media=row.first_media,
        file=gate.file_name(row.media_id, row.name) if row.media_id else None,
        captured_at=iso(row.time if row.media_id else row.starts, offset_for(gate, row, deployment.id)),
        kind=label.kind,
        label=label.name,
        label_id=row.label_id,
        scientific_name=label.scientific_name,
        predicted_label=predicted.name if predicted else None,
        box=None if row.x is None else [row.x, row.y, row.width, row.height],
        status=Status(row.status).name.lower(),
        source=row.source,
        model=row.model if row.extra is None else gate.text(row.model),
        reviewer=gate.disclose_account_name(row.reviewer) if row.review_id else gate.text(row.reviewer),
        note=gate.filter_own_text(row.note, row.note_by, reader),
        error=gate.error(row.error) if label.kind == Kind.ERROR else None,
        site=deployment.site,
        site_id=deployment.site_id,
        latitude=deployment.latitude,
        longitude=deployment.longitude,
    )


def describe(gate: Gate, row: Record, reader: str | None = None) -> dict[str, Any]:
    """Return `describe_observation` by field name, for exports and webhooks."""
    return vars(describe_observation(gate, row, reader))


def page(gate: Gate, wanted: Filter, sort: Sort, descending: bool, offset: int, limit: int) -> tuple[list[int], int]:
    """The ids on one page of the table, and the number of matches. Ties go by id."""
    columns, rows = gate.snapshot.columns, np.flatnonzero(gate.select(wanted))
    keys = (_sort_key(gate, sort, descending, rows).astype(np.int64) << 31) | columns["id"][rows]
    if descending:
        keys = ~keys
    end = min(offset + limit, len(keys))
    if offset >= end:
        return [], len(rows)
    chosen = np.sort(np.partition(keys, [offset, end - 1])[offset:end])
    return ((~chosen if descending else chosen) & (2**31 - 1)).tolist(), len(rows)


def _sort_key(gate: Gate, sort: Sort, descending: bool, rows: NDArray[np.intp]) -> NDArray[Any]:
    columns = gate.snapshot.columns
    if sort == "time":
        times = columns["time"][rows]
        return np.where(times == NONE, NONE if descending else _LATEST, times.clip(NONE, _LATEST))  # undated last
    if sort == "score":
        return columns["score"][rows] * np.float32(1e6)
    if sort == "status":
        return columns["status"][rows]
    if sort == "site":
        names = {shown.id: natural_order(shown.site) for shown in gate.deployments.values()}
    else:
        names = {number: [label.name.casefold()] for number, label in gate.snapshot.labels.items()}
    ranks = np.zeros(max(names, default=0) + 1, np.int32)
    ranks[sorted(names, key=names.__getitem__)] = np.arange(len(names))
    return ranks.take(columns["deployment" if sort == "site" else "label"][rows])


def review_queue(gate: Gate, wanted: Filter, skip: Iterable[int], limit: int) -> tuple[list[int], int]:
    """Events with something unreviewed, least certain first, and how many there are."""
    columns = gate.snapshot.columns
    mask = gate.select(wanted.model_copy(update={"status": ["unreviewed"]})) & ~gate.of_kinds(Kind.ERROR).take(
        columns["label"]
    )
    certainty = np.full(int(columns["event"].max(initial=0)) + 1, np.nan, np.float32)
    certainty[columns["event"][mask]] = columns["certainty"][mask]
    waiting = int(np.isfinite(certainty).sum())
    certainty[[event for event in skip if 0 <= event < len(certainty)]] = np.nan
    candidates = np.flatnonzero(np.isfinite(certainty))
    keys = ((certainty[candidates] * 1e6).astype(np.int64) << 31) | candidates
    first = np.partition(keys, limit)[:limit] if len(keys) > limit else keys
    return (np.sort(first) & (2**31 - 1)).tolist(), waiting


def event_detail(db: Connection, gate: Gate, event_id: int, reader: str | None) -> EventResponse | None:
    """None where it is hidden, exactly as where there is no such event."""
    event = db.execute(select(events).where(events.c.id == event_id)).first()
    if event is None or not gate.shows_event(event.has_person) or event.deployment_id not in gate.deployments:
        return None
    current = _FULL.where(observations.c.event_id == event_id, observations.c.current).order_by(
        observations.c.origin_id
    )
    files = db.execute(select(media).where(media.c.event_id == event_id).order_by(media.c.time, media.c.id))
    return EventResponse(
        id=event_id,
        site=gate.deployments[event.deployment_id].site,
        starts=iso(event.starts),
        certainty=event.certainty,
        media=[
            MediaResponse(
                id=file.id,
                file=gate.file_name(file.id, file.name),
                captured_at=iso(file.time, offset_for(gate, file, event.deployment_id)),
                video=is_video(file.name),
                frames=json.loads(file.frames or "[]"),
                error=gate.error(file.error),
            )
            for file in files
        ],
        observations=[
            describe_observation(gate, row, reader) for row in db.execute(current) if _still_shown(gate, row)
        ],
    )


def viewable_media(db: Connection, gate: Gate, media_id: int) -> Record | None:
    """The file's row, if its pixels may be shown."""
    file = db.execute(select(media, events.c.has_person).join(events).where(media.c.id == media_id)).first()
    if file is None or gate.access.people:
        return file
    # A picture that nothing has looked at, or not to its end, may show a person.
    covering = (observations.c.media_id == media_id) | observations.c.media_id.is_(None)
    query = select(labels.c.kind).join(observations, observations.c.label_id == labels.c.id)
    kinds = set(db.scalars(query.where(observations.c.event_id == file.event_id, covering, observations.c.current)))
    return None if file.has_person or not kinds - {UNCLASSIFIED.kind} or Kind.ERROR in kinds else file
