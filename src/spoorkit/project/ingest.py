"""Add events, media and observations in bulk. Whatever the project has already is left as it is."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Table, bindparam, exists, select

from spoorkit.core.clock import offset_of
from spoorkit.core.observations import Capture, Kind
from spoorkit.project.archive import archive_empty_events
from spoorkit.project.database import chunks
from spoorkit.project.events import refresh_events
from spoorkit.project.identity.files import FileMatcher, IncomingFiles, is_damaged_copy, quote_location
from spoorkit.project.labels import IS_PERSON, UNCLASSIFIED, UNREADABLE, LabelIds
from spoorkit.project.new_records import NewEvent, NewMedia, NewObservation, name_in_site
from spoorkit.project.schema import Record, Status, deployments, events, media, observations
from spoorkit.project.schema.imports import media_versions
from spoorkit.project.store import Write

__all__ = [
    "PLACEHOLDER",
    "Added",
    "NewEvent",
    "NewMedia",
    "NewObservation",
    "add_events",
    "add_placed_events",
    "name_in_site",
]

PLACEHOLDER = "placeholder"
"""The source of a row that only keeps unlabelled or unreadable media in view."""
_EVENTS_AT_ONCE = 2_000


@dataclass
class Added:
    media: int = 0
    observations: int = 0
    known_media: int = 0
    """Files that the project had already."""
    edited_media: int = 0
    """Known files whose metadata had changed."""
    retimed_media: int = 0
    """Edited files whose capture time had changed."""
    located_media: int = 0
    """Files that were matched by name with results that had been imported without them."""

    def __iadd__(self, other: Added) -> Added:
        return Added(**{name: count + getattr(other, name) for name, count in vars(self).items()})


def add_events(
    write: Write,
    deployment_id: int,
    new_events: Iterable[NewEvent],
    before_id: int | None = None,
    import_id: int | None = None,
) -> Added:
    """With `before_id`, only media of lower ids count as known: one import's files never stand for each other."""
    return add_placed_events(write, ((deployment_id, event) for event in new_events), before_id, import_id)


def add_placed_events(
    write: Write,
    placed: Iterable[tuple[int, NewEvent]],
    before_id: int | None = None,
    import_id: int | None = None,
    incoming: IncomingFiles | None = None,
) -> Added:
    """As `add_events`, with a deployment for each event. Pass `incoming` if `placed` is only part of an import."""
    added, label_ids = Added(), LabelIds(write)
    for chunk in chunks(placed, _EVENTS_AT_ONCE):
        files = [file for _, event in chunk for file in event.media]
        matcher = FileMatcher(write.db, files, incoming or IncomingFiles.collect(files), before_id)
        added += _Batch(write, label_ids, matcher, import_id).add(chunk)
    return added


class _Batch:
    def __init__(self, write: Write, label_ids: LabelIds, matcher: FileMatcher, import_id: int | None) -> None:
        self._write, self._label_ids, self._matcher, self._import_id = write, label_ids, matcher, import_id
        self._rows: dict[Table, list[dict[str, Any]]] = {events: [], media: [], media_versions: [], observations: []}
        self._first_ids = {table: write.next_id(table) for table in self._rows}
        self._updates: dict[tuple[str, ...], list[dict[str, Any]]] = defaultdict(list)
        self._moves: list[dict[str, int]] = []
        self._replacements: list[tuple[int, int, NewMedia]] = []
        self._touched: set[int] = set()
        self._seen: set[object] = set()
        self._added = Added()

    def add(self, placed: Sequence[tuple[int, NewEvent]]) -> Added:
        db = self._write.db
        used = select(deployments.c.id, deployments.c.site_id, deployments.c.clock_shift_s)
        by_id = {row.id: row for row in db.execute(used.where(deployments.c.id.in_(dict(placed))))}
        keys = [event.key for _, event in placed if event.key]
        known_events = set(db.scalars(select(events.c.key).where(events.c.key.in_(keys))))
        for deployment_id, event in placed:
            pairs = [(file, self._matcher.find(file)) for file in event.media]
            if event.key and (event.key in known_events or any(row for _, row in pairs)):
                self._added.known_media += len(event.media)
            else:
                self._add_event(event, by_id[deployment_id], pairs)
        for table in (events, media, media_versions):
            self._write.insert_many(table, self._rows[table])
        for rows in self._updates.values():
            db.execute(media.update().where(media.c.id == bindparam("row_id")), rows)
        self._move_observations()
        for chunk in chunks(self._replacements):
            self._replace_predictions(chunk)
        self._write.insert_many(observations, self._rows[observations])
        archive_empty_events(self._write, {move["old_event"] for move in self._moves})
        refresh_events(self._write, self._touched)
        return self._added

    def _add_event(self, event: NewEvent, deployment: Record, pairs: Sequence[tuple[NewMedia, Record | None]]) -> None:
        unique = list(self._drop_copies(pairs, is_imported_whole=bool(event.key)))
        fresh, known = [file for file, row in unique if not row], [(file, row) for file, row in unique if row]
        self._added.known_media += len(pairs) - len(fresh)
        # An unreadable or absent file has an event to itself, which it leaves once it is read.
        leaving = {row.id for file, row in known if _leaves_its_event(row, file)}
        home = next((row for _, row in known if row.site_id == deployment.site_id and row.id not in leaving), None)
        shift_s = (home.time - home.camera_time if home and home.time is not None else deployment.clock_shift_s) or 0
        event_id = home.event_id if home else event.joins
        if event_id is None and (fresh or leaving or event.observations):
            event_id = self._queue_event(event, deployment.id)
        event.stored_id = event_id
        for file, row in known:
            self._update(row, file, event_id if event_id and row.id in leaving else row.event_id, shift_s)
        if event_id is None or not (fresh or event.observations):
            return
        self._touched.add(event_id)
        for seen in event.observations:
            self._observe(event_id, None, seen)
        described = event.observations or (event.key and any(file.observations for file in fresh))
        for file in fresh:
            values = _describe_file(file, shift_s) | {"predictions": file.prediction_digest, "extra": file.extra}
            names = {"key": file.key, "name": file.name}
            media_id = self._queue(media, event_id=event_id, import_id=self._import_id, **names, **values)
            self._added.media += 1
            for seen in file.observations if described else _with_placeholder(file):
                self._observe(event_id, media_id, seen)

    def _drop_copies(
        self, pairs: Sequence[tuple[NewMedia, Record | None]], is_imported_whole: bool
    ) -> Iterator[tuple[NewMedia, Record | None]]:
        """Skip a second copy of a file in the same batch, whose tags may differ."""
        for file, row in pairs:
            has_detail = file.picture_sha256 and not file.is_flat
            identity: object = (file.picture_sha256, file.camera_time, file.camera) if has_detail else file.sha256
            identity = row.id if row else None if is_imported_whole else identity
            if identity is None or identity not in self._seen:
                self._seen.add(identity)
                yield file, row

    def _queue_event(self, event: NewEvent, deployment_id: int) -> int:
        starts, ends = event.span or (None, None)
        source_id = event.media[0].source_id if event.media else None
        origin = {"key": event.key, "deployment_id": deployment_id, "source_id": source_id}
        summary = {"clock_corrected": False, "has_person": False, "certainty": 0.0, "revision": 0}
        return self._queue(events, starts=starts, ends=ends, **origin, **summary)

    def _update(self, row: Record, file: NewMedia, event_id: int, shift_s: int) -> None:
        """A file that is added again may have been moved, edited, found or repaired, and may bring new predictions."""
        if file.sha256 != row.sha256 and is_damaged_copy(file, row):
            return
        values: dict[str, Any] = {}
        if file.sha256 and file.sha256 == row.sha256:
            values = {"picture_sha256": file.picture_sha256, "byte_count": file.byte_count, "camera": file.camera}
            values |= {"location": quote_location(file.location), "kept": row.kept or file.kept}
        elif file.sha256:
            values = self._describe_new_version(row, file, shift_s)
        if event_id != row.event_id:
            values |= {"event_id": event_id} | ({"import_id": self._import_id} if row.error else {})
            self._moves.append({"row_id": row.id, "old_event": row.event_id, "new_event": event_id})
        is_repaired = row.error and file.sha256 and not file.error
        if (digest := file.prediction_digest) not in (None, row.predictions) or is_repaired:
            values |= {"predictions": digest, "error": file.error, "frames": _encode_frames(file)}
            self._replacements.append((event_id, row.id, file))
        if changes := {name: value for name, value in values.items() if getattr(row, name) != value}:
            self._updates[tuple(changes)].append(changes | {"row_id": row.id})
            if not changes.keys().isdisjoint(("event_id", "time", "sha256", "predictions")):
                self._touched |= {row.event_id, event_id}

    def _describe_new_version(self, row: Record, file: NewMedia, shift_s: int) -> dict[str, Any]:
        """Return the columns that change when `file` has other content than its row."""
        is_known_version = getattr(row, "version", None) == file.sha256
        values = _describe_file(file, shift_s)
        is_edit = bool(row.sha256 and file.picture_sha256 and (row.picture_sha256 or row.byte_count is None))
        is_edit = is_edit and row.picture_sha256 in (None, file.picture_sha256)
        if is_known_version and values["location"] != row.location:  # a stale copy elsewhere
            return {}
        if row.time is not None and is_edit and file.camera_time not in (None, row.camera_time):
            values["time"] = file.camera_time  # the edit supersedes the project's clock correction
            self._added.retimed_media += 1
        elif row.time is not None:
            values |= {"time": row.time, "camera_time": row.camera_time, "utc_offset_s": row.utc_offset_s}
        if not is_edit:
            self._added.located_media += not (row.sha256 or row.error or row.key == file.key)
            return values
        self._added.edited_media += 1
        if row.kept and not file.kept:  # the project's copy remains the original
            self._queue(media_versions, media_id=row.id, sha256=file.sha256)
            return {name: values[name] for name in ("time", "camera_time", "utc_offset_s")}
        self._queue(media_versions, media_id=row.id, sha256=row.sha256)
        # A file with no predictions says nothing about the error and frames that a model's run recorded.
        return {name: value for name, value in values.items() if name not in ("error", "frames")}

    def _move_observations(self) -> None:
        """Observations follow their file; those of the whole event follow its last file."""
        if self._moves:
            column = observations.c
            update = observations.update().values(event_id=bindparam("new_event"))
            self._write.db.execute(update.where(column.media_id == bindparam("row_id")), self._moves)
            is_empty = ~exists().where(media.c.event_id == bindparam("old_event"))
            self._write.db.execute(update.where(column.event_id == bindparam("old_event"), is_empty), self._moves)

    def _replace_predictions(self, replacements: Sequence[tuple[int, int, NewMedia]]) -> None:
        """Under a review they are stored, but not as current. Each item is (event id, media id, file)."""
        db, column = self._write.db, observations.c
        query = select(
            *column["id", "event_id", "media_id", "status", "checked", "review_id"], IS_PERSON.label("person")
        )
        by_media, by_event = defaultdict(list), defaultdict(list)
        for row in db.execute(query.where(column.current, column.media_id.in_(item[1] for item in replacements))):
            by_media[row.media_id].append(row)
        event_ids = {event_id for event_id, _, _ in replacements}
        for row in db.execute(query.where(column.current, column.event_id.in_(event_ids), column.media_id.is_(None))):
            by_event[row.event_id].append(row)
        retired_ids: list[int] = []
        for event_id, media_id, file in replacements:
            covering = by_media[media_id] + by_event[event_id]
            reviewed = [row for row in covering if row.status != Status.UNREVIEWED]
            if not reviewed:
                # One model's person stays until someone rules it out, even if the next model misses it.
                has_person = any(seen.label.kind == Kind.HUMAN for seen in file.observations)
                retired_ids += (row.id for row in by_media[media_id] if has_person or not row.person)
            # Nobody looked at what was accepted by score, so a person found there later must still be hidden.
            is_settled = any(row.checked or row.person for row in covering) or any(
                row.review_id is None for row in reviewed
            )
            for seen in _with_placeholder(file):
                self._observe(
                    event_id, media_id, seen, not reviewed or (not is_settled and seen.label.kind == Kind.HUMAN)
                )
            self._touched.add(event_id)
        for chunk in chunks(retired_ids):
            db.execute(
                observations.update().where(column.id.in_(chunk)).values(current=False, retired_by=self._import_id)
            )

    def _observe(self, event_id: int, media_id: int | None, seen: NewObservation, current: bool = True) -> None:
        label_id, by_person = self._label_ids(seen.label), seen.reviewer is not None
        box = seen.box
        self._queue(
            observations,
            score=seen.score,
            x=box and box.x,
            y=box and box.y,
            width=box and box.width,
            height=box and box.height,
            frame=seen.frame,
            source=seen.source,
            detection_score=seen.detection_score,
            repeated=seen.repeated,
            model=seen.model,
            reviewer=seen.reviewer,
            count=seen.count,
            sex=seen.sex,
            individual=seen.individual,
            note=seen.note,
            extra=seen.extra,
            origin_id=self._next_id(observations),
            event_id=event_id,
            media_id=media_id,
            label_id=label_id,
            predicted_label_id=None if by_person or seen.source == PLACEHOLDER else label_id,
            status=int(Status.CONFIRMED if by_person else Status.UNREVIEWED),
            checked=False,
            current=current,
        )
        self._added.observations += seen.source != PLACEHOLDER

    def _next_id(self, table: Table) -> int:
        return self._first_ids[table] + len(self._rows[table])

    def _queue(self, table: Table, **row: Any) -> int:
        new_id = row["id"] = self._next_id(table)
        self._rows[table].append(row)
        return new_id


def _leaves_its_event(row: Record, file: NewMedia) -> bool:
    return (
        row.time is None and row.event_key is None and file.sha256 not in (None, row.sha256) and not row.picture_sha256
    )


def _with_placeholder(file: NewMedia) -> list[NewObservation]:
    if file.error:
        return [*file.observations, NewObservation(UNREADABLE, source=PLACEHOLDER)]
    return file.observations or [NewObservation(UNCLASSIFIED, source=PLACEHOLDER)]


def _encode_frames(file: NewMedia) -> str | None:
    return json.dumps(list(file.frames)) if file.frames else None


def _describe_file(file: NewMedia, shift_s: int) -> dict[str, Any]:
    capture, time = file.capture or Capture(0, 0), file.camera_time
    return {
        "location": quote_location(file.location),
        "path_key": (file.listing_key if file.sha256 else file.site_key or file.listing_key) or None,
        "sha256": file.sha256,
        "picture_sha256": file.picture_sha256,
        "byte_count": file.byte_count,
        "camera": file.camera,
        "kept": file.kept,
        "camera_time": time,
        "time": None if time is None else time + shift_s,
        "utc_offset_s": offset_of(capture.captured_at) if capture.captured_at else None,
        "width": capture.width or None,
        "height": capture.height or None,
        "frame_rate": capture.frame_rate,
        "frames": _encode_frames(file),
        "has_gps": capture.position is not None,
        "error": file.error,
    }
