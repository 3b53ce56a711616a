"""Clock corrections that can be undone."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import Connection, select

from spoorkit.core.errors import ConflictError, SpoorkitError
from spoorkit.project.database import chunks
from spoorkit.project.deployments import correct_clock, settle
from spoorkit.project.events import refresh_events
from spoorkit.project.schema import deployments, events, media
from spoorkit.project.schema.records import clock_corrections
from spoorkit.project.store import Write
from spoorkit.project.versions import compute_version


@dataclass(frozen=True)
class ClockCorrection:
    id: int
    shift_s: int
    moved_count: int


def read_latest_corrections(db: Connection) -> dict[int, ClockCorrection]:
    """Return each deployment's latest correction, by deployment id."""
    columns = clock_corrections.c
    query = select(columns.deployment_id, columns.id, columns.shift_s, columns.moved_count).order_by(columns.id)
    return {deployment_id: ClockCorrection(*values) for deployment_id, *values in db.execute(query)}


def apply_correction(write: Write, deployment_id: int, shift_s: int, first: int | None, last: int | None) -> int:
    """Call `correct_clock`, record which files it moved, and return their number.

    The range cannot identify them later, as they may land among other files, or in another deployment.
    """
    media_ids = [
        media_id
        for media_id, time in _read_times(write.db, [deployment_id])
        if (first is None or first <= time) and (last is None or time <= last)
    ]
    if not media_ids:
        raise SpoorkitError("No file is dated in that range, so nothing was moved. Check From and To.")
    correct_clock(write, deployment_id, shift_s, first, last)
    deployment_ids = _find_deployments(write.db, media_ids)
    write.insert(
        clock_corrections,
        deployment_id=deployment_id if deployment_id in deployment_ids else deployment_ids[0],
        shifted_deployment_id=deployment_id if first is None and last is None else None,
        shift_s=shift_s,
        moved_count=len(media_ids),
        media_ids=json.dumps(media_ids),
        times_digest=compute_version(_read_times(write.db, deployment_ids)),
    )
    return len(media_ids)


def undo_correction(write: Write, correction_id: int) -> int:
    """Move a correction's files back, and return their number. Raises ConflictError if any time has changed since."""
    is_correction = clock_corrections.c.id == correction_id
    correction = write.db.execute(select(clock_corrections).where(is_correction)).one()
    media_ids = json.loads(correction.media_ids)
    deployment_ids = _find_deployments(write.db, media_ids)
    if correction.times_digest != compute_version(_read_times(write.db, deployment_ids)):
        raise ConflictError("Files have been added or moved since that correction. Correct the clock again instead.")
    for chunk in chunks(media_ids):
        shift_back = media.update().where(media.c.id.in_(chunk)).values(time=media.c.time - correction.shift_s)
        refresh_events(write, set(write.db.scalars(shift_back.returning(media.c.event_id))))
    is_shifted = deployments.c.id == correction.shifted_deployment_id
    remaining_shift = deployments.c.clock_shift_s - correction.shift_s
    write.db.execute(deployments.update().where(is_shifted).values(clock_shift_s=remaining_shift))
    write.db.execute(clock_corrections.delete().where(is_correction))
    settle(write, deployment_ids)
    return len(media_ids)


def _read_times(db: Connection, deployment_ids: Iterable[int]) -> list[tuple[int, int]]:
    """Return the id and time of each dated file of the deployments."""
    query = select(media.c.id, media.c.time).join(events).where(events.c.deployment_id.in_(deployment_ids))
    return [(row.id, row.time) for row in db.execute(query.where(media.c.time.is_not(None)).order_by(media.c.id))]


def _find_deployments(db: Connection, media_ids: Iterable[int]) -> list[int]:
    query = select(events.c.deployment_id).join(media).distinct()
    return sorted({number for chunk in chunks(media_ids) for number in db.scalars(query.where(media.c.id.in_(chunk)))})
