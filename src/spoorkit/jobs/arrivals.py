"""Enter captures from devices and phones in a project. Entering one twice changes nothing."""

import json
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import BigInteger, bindparam, case, exists, func, select

from spoorkit.core.observations import Kind
from spoorkit.formats.device_messages import Report, compact
from spoorkit.jobs.filing import prediction
from spoorkit.media.fingerprint import Fingerprint
from spoorkit.project import alerts
from spoorkit.project.field_sites import Places, Sender
from spoorkit.project.identity.files import find_by_content
from spoorkit.project.ingest import NewEvent, NewMedia, add_placed_events
from spoorkit.project.schema import Record, Status, deployments, events, media, observations
from spoorkit.project.schema.field import captures
from spoorkit.project.schema.imports import media_versions
from spoorkit.project.store import Write

_NAMED_FROM = 0.9
"""A match this likely goes into the observation, for a reviewer to confirm."""
_AT = bindparam("at", type_=BigInteger)
_WIDEN_SPAN = (
    deployments.update()
    .where(deployments.c.id == bindparam("deployment"))
    .values(
        first_capture=case((deployments.c.first_capture < _AT, deployments.c.first_capture), else_=_AT),
        last_capture=case((deployments.c.last_capture > _AT, deployments.c.last_capture), else_=_AT),
    )
)


class Arrival(NamedTuple):
    sender: Sender
    report: Report
    preview: bytes = b""
    clock_wrong: bool = False
    fingerprint: Fingerprint | None = None
    """Where the hub has the file already, as with a phone's upload."""

    @property
    def burst(self) -> str:
        return f"{self.sender.key}:{self.report.event or self.report.sha256}"


def enter(write: Write, arrivals: Sequence[Arrival]) -> dict[str, Record]:
    """Gives each one's row of `media`, by its SHA-256. A file that the project has already keeps its results."""
    hashes = {one.report.sha256 for one in arrivals}
    known = _files(write, hashes)
    fresh = {one.report.sha256: one for one in reversed(arrivals) if one.report.sha256 not in known}
    if fresh:
        add_placed_events(write, _as_events(write, reversed(fresh.values())))
        known |= (added := _files(write, fresh))
        if spans := [{"deployment": row.deployment_id, "at": row.time} for row in added.values() if row.time]:
            write.db.execute(_WIDEN_SPAN, spans)
        alerts.raise_sightings(write, {added[sha256].id: one.sender.device_id for sha256, one in fresh.items()})

    senders = select(captures.c.media_id, captures.c.device_id, captures.c.author)
    listed = set(map(tuple, write.db.execute(senders.where(captures.c.media_id.in_(row.id for row in known.values())))))
    rows: list[dict[str, object]] = []
    first_id, now = write.next_id(captures), int(time.time())
    for one in arrivals:
        report, file = one.report, known[one.report.sha256]
        if (identity := (file.id, one.sender.device_id, one.sender.author)) not in listed:
            listed.add(identity)
            matches = {"matches": list(map(compact, report.matches)), "new_probability": report.new_probability}
            rows.append(
                dict(zip(("media_id", "device_id", "author"), identity, strict=True))
                | {"id": first_id + len(rows), "burst": one.burst, "received_at": now, "clock_wrong": one.clock_wrong}
                | {"size": report.size, "stays": report.stays}
                | {"matches": None if report.new_probability is None else json.dumps(matches)}
                | {"preview": (report.sha256 in fresh and one.preview) or None}
            )
    write.insert_many(captures, rows)
    return known


def mark_kept(write: Write, media_ids: Collection[int]) -> None:
    """Call once the originals are safely in the project's store."""
    write.db.execute(media.update().where(media.c.id.in_(media_ids)).values(kept=True))
    write.db.execute(captures.update().where(captures.c.media_id.in_(media_ids)).values(preview=None, stays=False))


def _files(write: Write, hashes: Collection[str]) -> dict[str, Record]:
    rows = find_by_content(write.db, hashes)
    for sha256, row in rows.items():
        if sha256 != row.sha256 and not row.kept:  # the version that is about to be uploaded becomes the original
            write.insert(media_versions, media_id=row.id, sha256=row.sha256)
            write.db.execute(media.update().where(media.c.id == row.id).values(sha256=sha256))
    return rows


def _as_events(write: Write, fresh: Iterable[Arrival]) -> list[tuple[int, NewEvent]]:
    bursts = defaultdict(list)
    for one in fresh:
        bursts[one.burst].append(one)
    earlier = select(captures.c.burst, func.min(events.c.id).label("event")).select_from(
        captures.join(media).join(events)
    )
    firsts = earlier.where(captures.c.burst.in_(bursts)).group_by(captures.c.burst).subquery()
    begun = select(firsts.c.burst, events.c.deployment_id, events.c.id).join(events, events.c.id == firsts.c.event)
    homes = {burst: home for burst, *home in write.db.execute(begun)}
    place, placed = Places(write), []
    for burst, own in bursts.items():
        located = next((one for one in own if one.report.position), own[0])
        deployment, event = homes.get(burst) or (place(located.sender, located.report), None)
        placed.append((deployment, NewEvent([_as_media(one, _take_over(write, one)) for one in own], joins=event)))
    return placed


def _take_over(write: Write, arrival: Arrival) -> str | None:
    """The SHA-256 of the device's own capture that this one completes, whose entry in the live list it drops.

    A review of the unfinished picture says nothing of the rest, so then the whole one is a capture of its own.
    """
    if not arrival.report.completes:
        return None
    reviewed = exists().where(
        observations.c.event_id == media.c.event_id, observations.c.current, observations.c.status != Status.UNREVIEWED
    )
    own = select(captures.c.id, media.c.sha256).join(media).where(captures.c.device_id == arrival.sender.device_id)
    started = own.where(media.c.sha256.in_(arrival.report.completes), media.c.name == arrival.report.name, ~reviewed)
    if (start := write.db.execute(started).first()) is None:
        return None
    write.db.execute(captures.delete().where(captures.c.id == start.id))
    return str(start.sha256)


def _as_media(arrival: Arrival, completes: str | None) -> NewMedia:
    report = arrival.report
    seen = [prediction(finding.observation, report.model) for finding in report.findings]
    if [one.label.kind for one in seen] == [Kind.ANIMAL] and report.matches and report.matches[0].score >= _NAMED_FROM:
        seen = [seen[0]._replace(individual=report.matches[0].individual)]
    # Keyed by content alone: a camera may write the same name twice in one second.
    key = f"field:{report.sha256}"
    file = NewMedia(key, report.name, "", report.capture, seen, report.sha256, completes=completes)
    file.error, file.frames = report.error, report.frames
    file.picture_sha256, file.byte_count = arrival.fingerprint and arrival.fingerprint.picture_sha256, report.size
    return file
