"""What an event's row says about its media and observations."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, exists, func, select

from spoorkit.core.observations import Kind
from spoorkit.project.database import chunks
from spoorkit.project.labels import IS_PERSON, of_kind
from spoorkit.project.schema import Status, events, media, observations
from spoorkit.project.store import Write


def refresh_events(write: Write, event_ids: Iterable[int]) -> None:
    """Call after any change to an event's rows. Its new revision is how readers learn of the change."""
    standing = (
        observations.c.event_id == events.c.id,
        observations.c.current,
        observations.c.status != Status.REJECTED,
    )

    def of_media(aggregate: ColumnElement[Any]) -> ColumnElement[Any]:
        return select(aggregate).where(media.c.event_id == events.c.id).scalar_subquery()

    def of_observations(aggregate: ColumnElement[Any], *conditions: ColumnElement[bool]) -> ColumnElement[Any]:
        return select(aggregate).where(*standing, *conditions).scalar_subquery()

    # As sure as its best sighting; with none, as sure as its most doubtful blank.
    best = of_observations(func.max(observations.c.score), observations.c.label_id.not_in(of_kind(Kind.BLANK)))
    summary = {
        "starts": func.coalesce(of_media(func.min(media.c.time)), events.c.starts),
        "ends": func.coalesce(of_media(func.max(media.c.time)), events.c.ends),
        "clock_corrected": exists().where(media.c.event_id == events.c.id, media.c.time != media.c.camera_time),
        "has_person": exists().where(*standing, IS_PERSON),
        "certainty": func.coalesce(best, of_observations(func.min(observations.c.score)), 0.0),
        "revision": write.revision,
    }
    for chunk in chunks(sorted(event_ids)):
        write.db.execute(events.update().where(events.c.id.in_(chunk)).values(summary))
