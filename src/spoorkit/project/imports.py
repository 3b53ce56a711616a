"""Import records: listing them, moving their events to another site, undoing and restoring them."""

import json
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, distinct, exists, func, select

from spoorkit.core.errors import ConflictError, SpoorkitError
from spoorkit.core.words import format_count, listed
from spoorkit.formats.cells import name_key, tidy
from spoorkit.media.discover import natural_order, printable
from spoorkit.project.archive import archive_empty_events, archive_media, describe_deployments, restore_rows
from spoorkit.project.database import chunks
from spoorkit.project.deployments import deployment_id, settle
from spoorkit.project.events import refresh_events
from spoorkit.project.identity.files import IncomingFiles, find_by_content
from spoorkit.project.identity.placement import assign_site
from spoorkit.project.labels import IS_PERSON
from spoorkit.project.schema import Record, Status, deployments, events, media, observations, sites
from spoorkit.project.schema.imports import archived_rows, imports
from spoorkit.project.sites import SiteIds
from spoorkit.project.store import Write

ImportKind = Literal["run", "media", "results", "package", "sheet"]
_MAX_SITE_LENGTH = 200


@dataclass(frozen=True)
class ImportRecord:
    """One `run` or `import` that changed a project."""

    id: int
    kind: ImportKind
    source: str
    """The path that was imported."""
    author: str
    created_at: datetime | None
    """None for media from before project format 3."""
    is_undone: bool
    file_count: int
    """The files that it added."""
    site_file_counts: dict[str, int]
    """Those files by their current site; empty once undone."""
    relabelled_count: int
    """Files of other imports whose predictions it replaced."""
    deployment_count: int
    """The deployments that a field sheet added or changed, or that a package added."""


def start_import(write: Write, kind: ImportKind, source: object, author: str) -> int:
    """Add an import record and return its id."""
    return write.insert(imports, kind=kind, source=printable(str(source)), author=author, created_at=int(time.time()))


def record_added_deployments(write: Write, import_id: int, first_id: int) -> None:
    """Record that a package added the declared deployments with ids from `first_id` on."""
    added = describe_deployments(write, deployments.c.id >= first_id, deployments.c.folder.is_(None))
    if changes := {row["key"]: (None, row) for row in added.values()}:
        this = imports.update().where(imports.c.id == import_id)
        write.db.execute(this.values(deployment_changes=json.dumps(changes)))


def discard_if_unchanged(write: Write, import_id: int) -> None:
    """Delete the record of an import that added and replaced nothing."""
    columns = media.c.import_id, observations.c.retired_by, archived_rows.c.import_id
    unused = (~exists().where(column == import_id) for column in columns)
    write.db.execute(imports.delete().where(imports.c.id == import_id, imports.c.deployment_changes.is_(None), *unused))


def read_imports(db: Connection) -> list[ImportRecord]:
    """Return every import record, oldest first."""
    by_site: dict[int, dict[str, int]] = defaultdict(dict)
    query = select(media.c.import_id, sites.c.name, func.count()).select_from(
        media.join(events).join(deployments).join(sites)
    )
    for import_id, site, count in db.execute(query.group_by(media.c.import_id, sites.c.name)):
        by_site[import_id][site] = count
    removed = select(archived_rows.c.import_id, func.count()).where(archived_rows.c.table_name == "media")
    removed_counts = dict(db.execute(removed.group_by(archived_rows.c.import_id)).all())
    retired = select(observations.c.retired_by, func.count(distinct(observations.c.media_id)))
    retired = retired.where(observations.c.retired_by.is_not(None)).group_by(observations.c.retired_by)
    relabelled_counts = dict(db.execute(retired).all())
    return [
        ImportRecord(
            row.id,
            row.kind,
            row.source,
            row.author,
            None if row.created_at is None else datetime.fromtimestamp(row.created_at, UTC),
            row.undone_at is not None,
            sum(by_site[row.id].values()) + removed_counts.get(row.id, 0),
            dict(sorted(by_site[row.id].items(), key=lambda item: natural_order(item[0]))),
            relabelled_counts.get(row.id, 0),
            sum(after is not None for _, after in json.loads(row.deployment_changes or "{}").values()),
        )
        for row in db.execute(select(imports).order_by(imports.c.id))
    ]


def move_import(write: Write, import_id: int, site: str, from_site: str | None, author: str) -> str:
    """Move the import's events, or those at `from_site`, to `site`. Returns a message with the numbers."""
    _get_import(write, import_id, is_undone=False)
    if not 1 <= len(site := tidy(site)) <= _MAX_SITE_LENGTH:
        raise SpoorkitError(f"A site name must have 1 to {_MAX_SITE_LENGTH} characters, got {len(site)}.")
    query = select(*events.c["id", "source_id", "deployment_id"], sites.c.name).select_from(
        events.join(deployments).join(sites)
    )
    rows = write.db.execute(query.where(events.c.id.in_(_select_event_ids(import_id)))).all()
    names = sorted({row.name for row in rows}, key=natural_order)
    if not rows:
        raise SpoorkitError(f"Import {import_id} added no files, so it has nothing to move.")
    if from_site is None and len(names) > 1:
        raise SpoorkitError(f"Import {import_id} has files at {listed(names)}. Name the one to move with --from.")
    if not (rows := [row for row in rows if from_site is None or name_key(row.name) == name_key(from_site)]):
        raise ConflictError(f"Import {import_id} has no files at {from_site}. Its sites are {listed(names)}.")
    event_ids = [row.id for row in rows]
    # A package's events have no source: they stay in their deployment, which moves as a whole.
    if whole_ids := {row.deployment_id for row in rows if row.source_id is None}:
        write.db.execute(
            deployments.update().where(deployments.c.id.in_(whole_ids)).values(site_id=SiteIds(write)(site))
        )
    settle(write, {row.deployment_id for row in rows}, assign_site(write, event_ids, site))
    file_count = sum(_count(write, media.c.event_id.in_(chunk)) for chunk in chunks(event_ids))
    write.log(author, "move import", f"import {import_id}: {file_count} files")
    return (
        f"Moved {format_count(file_count, 'file')} in {format_count(len(rows), 'event')} from {rows[0].name} to {site}."
    )


def undo_import(write: Write, import_id: int, author: str) -> str:
    """Remove what the import added and bring back what it replaced, recoverably. Returns a message with the numbers."""
    db, record = write.db, _get_import(write, import_id, is_undone=False)
    db.execute(imports.update().where(imports.c.id == import_id).values(undone_at=int(time.time())))
    write.log(author, "undo import", f"import {import_id}")
    if record.kind == "sheet":
        return _swap_deployments(write, record, is_undo=True)
    relabelled_ids = _swap_predictions(write, import_id)
    is_own = media.c.import_id == import_id
    media_ids, event_ids = (
        db.scalars(select(media.c.id).where(is_own)).all(),
        set(db.scalars(_select_event_ids(import_id))),
    )
    package_ids = _find_package_deployments(write, record)
    # A package may have events with observations and no media.
    is_packaged = events.c.deployment_id.in_(package_ids) & events.c.key.is_not(None)
    event_ids |= set(db.scalars(select(events.c.id).where(is_packaged)))
    deployment_ids = _find_deployment_ids(write, event_ids | relabelled_ids)
    archive_media(write, media_ids, import_id)
    archive_empty_events(write, event_ids, import_id)
    unused = ~exists().where(events.c.deployment_id == deployments.c.id)
    removed_count = db.execute(deployments.delete().where(deployments.c.id.in_(package_ids), unused)).rowcount
    refresh_events(write, event_ids | relabelled_ids)
    settle(write, deployment_ids)
    removed = format_count(len(media_ids), "file") + f" and {format_count(removed_count, 'deployment')}" * bool(
        removed_count
    )
    message = f"Removed {removed}. They and their reviews return if the import is restored."
    return message + _describe_relabelled(relabelled_ids)


def restore_import(write: Write, import_id: int, author: str) -> str:
    """Reverse `undo_import`. Returns a message with the numbers."""
    record = _get_import(write, import_id, is_undone=True)
    write.db.execute(imports.update().where(imports.c.id == import_id).values(undone_at=None))
    write.log(author, "restore import", f"import {import_id}")
    if record.kind == "sheet":
        return _swap_deployments(write, record, is_undo=False)
    is_own = archived_rows.c.import_id == import_id
    hashes = write.db.scalars(select(archived_rows.c.sha256).where(is_own, archived_rows.c.sha256.is_not(None))).all()
    keys = select(archived_rows.c.content).where(is_own, archived_rows.c.table_name == "events")
    event_keys = filter(None, (json.loads(content)["key"] for content in write.db.scalars(keys)))
    if find_by_content(write.db, hashes) or any(_count(write, events.c.key.in_(chunk)) for chunk in chunks(event_keys)):
        raise ConflictError(f"The files of import {import_id} have been added again since. Undo that import first.")
    event_ids, relabelled_ids = restore_rows(write, is_own), _swap_predictions(write, import_id)
    # Those with events are back already, with any edits.
    deployment_ids = [deployment_id(write, **row) for _, row in json.loads(record.deployment_changes or "{}").values()]
    _settle_events(write, event_ids | relabelled_ids, deployment_ids)
    return f"Restored {format_count(_count(write, media.c.import_id == import_id), 'file')}." + _describe_relabelled(
        relabelled_ids
    )


def restore_files(write: Write, incoming: IncomingFiles, import_id: int) -> int:
    """Bring back, with their reviews, the files of undone imports that are being imported again. Returns how many."""
    column, media_ids = archived_rows.c, set[int]()
    if not _count(write, column.import_id.is_not(None)):
        return 0
    for name, hashes in (("sha256", incoming.content_hashes), ("picture_sha256", incoming.picture_counts)):
        for chunk in chunks(hashes):
            rows = write.db.execute(
                select(column.row_id, column.sha256).where(column[name].in_(chunk), column.import_id.is_not(None))
            ).all()
            stored = find_by_content(write.db, [row.sha256 for row in rows])
            media_ids.update(row.row_id for row in rows if row.sha256 not in stored)
    for id_chunk in chunks(media_ids):
        event_ids = restore_rows(write, (column.table_name == "media") & column.row_id.in_(id_chunk))
        write.db.execute(media.update().where(media.c.id.in_(id_chunk)).values(import_id=import_id))
        refresh_events(write, event_ids)
    return len(media_ids)


def _find_package_deployments(write: Write, record: Record) -> set[int]:
    """Return the ids of the deployments that a package added, including those without files."""
    if record.created_at is None:  # from before format 3, so only its files identify them
        query = select(events.c.deployment_id).join(media).where(media.c.import_id == record.id)
        return set(write.db.scalars(query.where(events.c.key.is_not(None))))
    keys = json.loads(record.deployment_changes or "{}")
    return {row.id for row in write.db.execute(select(deployments.c.id, deployments.c.key)) if row.key in keys}


def _settle_events(write: Write, event_ids: Collection[int], deployment_ids: Collection[int]) -> None:
    refresh_events(write, event_ids)
    source_ids: set[int] = set()
    for chunk in chunks(event_ids):
        source_ids.update(write.db.scalars(select(events.c.source_id).where(events.c.id.in_(chunk)).distinct()))
    settle(write, {*deployment_ids, *_find_deployment_ids(write, event_ids)}, source_ids)


def _get_import(write: Write, import_id: int, is_undone: bool) -> Record:
    record = write.db.execute(select(imports).where(imports.c.id == import_id)).first() if import_id < 2**31 else None
    if record is None:
        raise SpoorkitError(f"There is no import {import_id}. List them with: spoorkit imports list PROJECT")
    if (record.undone_at is not None) != is_undone:
        raise ConflictError(f"Import {import_id} is {'not' if is_undone else 'already'} undone.")
    return record


def _select_event_ids(import_id: int) -> Any:
    return select(media.c.event_id).where(media.c.import_id == import_id)


def _count(write: Write, condition: ColumnElement[bool]) -> int:
    return write.db.scalar(select(func.count()).where(condition)) or 0


def _find_deployment_ids(write: Write, event_ids: Collection[int]) -> set[int]:
    query = select(events.c.deployment_id).distinct()
    return {found for chunk in chunks(event_ids) for found in write.db.scalars(query.where(events.c.id.in_(chunk)))}


def _describe_relabelled(event_ids: Collection[int]) -> str:
    return f" The other predictions are back in {format_count(len(event_ids), 'event')}." if event_ids else ""


def _swap_predictions(write: Write, import_id: int) -> set[int]:
    """Exchange the predictions that the import retired with the current ones. Returns the ids of their events.

    Reviewed files stay as they are, and a person stays current unless the other predictions have one too.
    """
    db, column = write.db, observations.c
    retired = select(column.media_id).where(column.retired_by == import_id)
    later = select(func.max(imports.c.id)).where(imports.c.id > import_id, imports.c.undone_at.is_(None))
    later = later.where(imports.c.id.in_(select(column.retired_by).where(column.media_id.in_(retired))))
    if later_id := db.scalar(later):
        raise ConflictError(f"Import {later_id} has replaced these predictions since. Undo it first.")
    event_ids: set[int] = set()
    query = select(*column["id", "event_id", "media_id", "status", "current"], IS_PERSON.label("person"))
    for chunk in chunks(db.scalars(retired.distinct()).all()):
        by_media = defaultdict(list)
        for row in db.execute(
            query.where(column.media_id.in_(chunk), column.current | (column.retired_by == import_id))
        ):
            by_media[row.media_id].append(row)
        swapped = {key: rows for key, rows in by_media.items() if all(row.status == Status.UNREVIEWED for row in rows)}
        revived_ids, retired_ids = [], []
        for rows in swapped.values():
            has_person = any(row.person and not row.current for row in rows)
            revived_ids += [row.id for row in rows if not row.current]
            retired_ids += [row.id for row in rows if row.current and (has_person or not row.person)]
            event_ids.add(rows[0].event_id)
        for ids, current in ((revived_ids, True), (retired_ids, False)):
            for id_chunk in chunks(ids):
                values = {"current": current, "retired_by": None if current else import_id}
                db.execute(observations.update().where(column.id.in_(id_chunk)).values(values))
        db.execute(media.update().where(media.c.id.in_(swapped)).values(predictions=None))
    return event_ids


def _swap_deployments(write: Write, record: Record, is_undo: bool) -> str:
    """Set the deployments that a field sheet changed to their rows before it (`is_undo`) or after it."""
    stored = {row["key"]: (row_id, row) for row_id, row in describe_deployments(write).items()}
    site_ids, changed_ids, removed_count = SiteIds(write), [], 0
    for key, (before, after) in json.loads(record.deployment_changes).items():
        expected, target = (after, before) if is_undo else (before, after)
        row_id, current = stored.get(key, (None, None))
        if current and expected and _select_declared(current) != _select_declared(expected):
            raise ConflictError(f"A deployment at {current['site']} has been changed since import {record.id}.")
        if target is None and (current is None or not is_undo):
            continue
        if target is None:  # as an undeclared deployment it loses its events, and is then deleted
            assert current
            cleared = dict.fromkeys(("latitude", "longitude", "utc_offset_s", "starts", "ends", "working_until"))
            target, removed_count = current | cleared | {"folder": current["site"]}, removed_count + 1
        values = {name: value for name, value in target.items() if name != "site"} | {
            "site_id": site_ids(target["site"])
        }
        if row_id:
            write.db.execute(deployments.update().where(deployments.c.id == row_id).values(values))
        changed_ids.append(row_id or write.insert(deployments, **values))
    moves = settle(write, changed_ids, None).describe_moves()
    removed = f", and removed {removed_count:,}" if is_undo else ""
    return " ".join([f"Restored {format_count(len(changed_ids) - removed_count, 'deployment')}{removed}.", *moves])


def _select_declared(row: dict[str, Any]) -> list[object]:
    return [row[name] for name in ("site", "latitude", "longitude", "utc_offset_s", "starts", "ends")]
