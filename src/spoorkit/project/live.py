"""The latest captures from devices and phones, as a gate shows them."""

import json
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, select, true

from spoorkit.core.clock import iso
from spoorkit.core.observations import Kind
from spoorkit.formats.device_messages import Match
from spoorkit.project import rows
from spoorkit.project.gate import Gate, GatedCoordinate, GatedText
from spoorkit.project.labels import UNCLASSIFIED
from spoorkit.project.schema import Record, Status, events, labels, media, observations
from spoorkit.project.schema.field import captures, devices
from spoorkit.project.store import Project

_MAX_CAPTURES = 48


@dataclass(frozen=True)
class LiveCapture:
    """A capture, with the observation that stands for it."""

    id: int
    event: int
    media: int
    frame: int | None
    box: tuple[float, float, float, float] | None
    kind: str
    label: str
    score: float | None
    captured_at: str | None
    site: GatedText
    latitude: GatedCoordinate | None
    longitude: GatedCoordinate | None
    device: int | None
    sender: GatedText | None
    """The account that sent it from a phone, or the device's name."""
    original: Literal["here", "stays", "coming"]
    has_picture: bool
    clock_wrong: bool
    matches: list[Match]
    new_probability: float | None


def list_latest_captures(db: Connection, gate: Gate) -> list[LiveCapture]:
    """Return the newest captures that `gate` shows, newest first."""
    columns = captures.c["id", "media_id", "device_id", "author", "stays", "clock_wrong", "matches"]
    query = (
        select(*columns, media.c.kept, devices.c.name, (captures.c.preview.is_not(None)).label("has_preview"))
        .select_from(captures.join(media).join(events).outerjoin(devices))
        .add_columns(media.c.event_id)
        .where(true() if gate.access.people else ~events.c.has_person)
    )
    latest = db.execute(query.order_by(captures.c.id.desc()).limit(_MAX_CAPTURES)).all()
    current = (
        select(observations.c.media_id, observations.c.id)
        .join(labels, labels.c.id == observations.c.label_id)
        .where(observations.c.event_id.in_({capture.event_id for capture in latest}), observations.c.current)
        .where(observations.c.status != Status.REJECTED)
    )
    # The last for each file stands for it: a person, else anything but a guess, and then by score.
    order = labels.c.kind == Kind.HUMAN, labels.c.kind != Kind.UNKNOWN, observations.c.score.nulls_last()
    best_ids = dict(db.execute(current.order_by(*order)).all())
    observation_ids = (best_ids[capture.media_id] for capture in latest if capture.media_id in best_ids)
    by_media = {row.media_id: row for row in rows.fetch(db, gate, observation_ids)}
    return [
        _describe_capture(gate, capture, by_media[capture.media_id])
        for capture in latest
        if capture.media_id in by_media
    ]


def _describe_capture(gate: Gate, capture: Record, row: Record) -> LiveCapture:
    label, deployment = gate.snapshot.labels[row.label_id], gate.deployments[row.deployment_id]
    identification = json.loads(capture.matches or "{}")
    may_show_person = label.kind in (UNCLASSIFIED.kind, Kind.ERROR)
    return LiveCapture(
        id=capture.id,
        event=row.event_id,
        media=row.media_id,
        frame=row.frame,
        box=None if row.x is None else (row.x, row.y, row.width, row.height),
        kind=label.kind,
        label=label.name,
        score=row.score,
        captured_at=iso(row.time, rows.offset_for(gate, row, deployment.id)),
        site=deployment.site,
        latitude=deployment.latitude,
        longitude=deployment.longitude,
        device=capture.device_id,
        sender=gate.disclose_account_name(capture.author) if capture.author else gate.text(capture.name),
        original="here" if capture.kept else "stays" if capture.stays else "coming",
        has_picture=bool(capture.kept or capture.has_preview) and (gate.access.people or not may_show_person),
        clock_wrong=capture.clock_wrong,
        matches=[Match(**match) for match in identification.get("matches", ())],
        new_probability=identification.get("new_probability"),
    )


def stand_in(project: Project, file: Record) -> bytes | None:
    """For a file that is still on its device: its preview, which may be empty. None for any other."""
    if file.kept or file.location:
        return None
    with project.read() as db:
        query = select(captures.c.preview).where(captures.c.media_id == file.id).order_by(captures.c.id)
        found = db.execute(query).first()
    return None if found is None else bytes(found.preview or b"")
