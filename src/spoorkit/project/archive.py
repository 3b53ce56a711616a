"""Removes media and events recoverably: their rows, and all rows that refer to them, move to `archived_rows`."""

import base64
import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Column, ColumnElement, LargeBinary, Table, exists, select

from spoorkit.project.database import chunks
from spoorkit.project.schema import deployments, events, media, metadata, sites, state
from spoorkit.project.schema.imports import archived_rows
from spoorkit.project.sites import SiteIds
from spoorkit.project.store import Write

_ARCHIVED_AT_ONCE = 2_000


def find_references(table: Table) -> Iterator[Column[Any]]:
    """Yield each column with a foreign key to `table`."""
    for other in metadata.sorted_tables:
        yield from (key.parent for key in other.foreign_keys if key.column.table is table)


def archive_media(write: Write, media_ids: Collection[int], import_id: int | None) -> None:
    """Remove the media. The caller must refresh their events, or archive those that are left empty."""
    for chunk in chunks(media_ids, _ARCHIVED_AT_ONCE):
        _archive(write, media, media.c.id.in_(chunk), import_id, {})


def archive_empty_events(write: Write, event_ids: Collection[int], import_id: int | None = None) -> None:
    """Remove those of the events that have no media."""
    is_empty = ~exists().where(media.c.event_id == events.c.id)
    for chunk in chunks(event_ids, _ARCHIVED_AT_ONCE):
        _archive(write, events, events.c.id.in_(chunk) & is_empty, import_id, {})


def restore_rows(write: Write, condition: ColumnElement[bool]) -> set[int]:
    """Put back the archived media and events that meet `condition`. Returns the ids of their events."""
    db, column = write.db, archived_rows.c
    roots = select(column.table_name, column.row_id, column.event_id).where(column.table_name.in_(["media", "events"]))
    rows = db.execute(roots.where(condition)).all()
    event_ids, media_ids = {row.event_id for row in rows}, [row.row_id for row in rows if row.table_name == "media"]
    deployment_ids: dict[str, int] = {}
    for chunk in chunks(event_ids, _ARCHIVED_AT_ONCE):
        _restore(write, column.event_id.in_(chunk) & column.media_id.is_(None), deployment_ids)
    for chunk in chunks(media_ids, _ARCHIVED_AT_ONCE):
        _restore(write, column.media_id.in_(chunk), deployment_ids)
    return event_ids


def describe_deployments(write: Write, *conditions: ColumnElement[bool]) -> dict[int, dict[str, Any]]:
    """Return deployments by id, as rows that outlive their ids: with the site's name, and without derived columns."""
    columns = [
        column for column in deployments.c if column.name not in ("site_id", "health", "first_capture", "last_capture")
    ]
    rows = write.db.execute(select(*columns, sites.c.name.label("site")).join(sites).where(*conditions))
    described = [row._asdict() for row in rows]
    return {row.pop("id"): row for row in described}


def _archive(
    write: Write,
    table: Table,
    condition: ColumnElement[bool],
    import_id: int | None,
    parents: Mapping[int, tuple[int | None, int | None]],
    parent_column: str = "",
) -> None:
    """`parents` has the (event id, media id) of each row that `parent_column` refers to."""
    rows = [row._asdict() for row in write.db.execute(select(table).where(condition))]
    if not rows:
        return
    owners: dict[int, tuple[int | None, int | None]]
    if table is events:
        owners = {row["id"]: (row["id"], None) for row in rows}
        described = describe_deployments(write, deployments.c.id.in_({row["deployment_id"] for row in rows}))
        for row in rows:  # the deployment is removed if this leaves it empty
            row["deployment"] = described[row.pop("deployment_id")]
    elif table is media:
        owners = {row["id"]: (row["event_id"], row["id"]) for row in rows}
    else:
        owners = {row["id"]: parents[row[parent_column]] for row in rows}
    for reference in find_references(table):
        for chunk in chunks(owners):
            _archive(write, reference.table, reference.in_(chunk), import_id, owners, reference.name)
    archived = [
        {"id": new_id, "import_id": import_id, "table_name": table.name, "row_id": row["id"]}
        | dict(zip(("event_id", "media_id"), owners[row["id"]], strict=True))
        | {name: row[name] if table is media else None for name in ("sha256", "picture_sha256")}
        | {"content": json.dumps(row, default=lambda content: base64.b64encode(content).decode())}
        for new_id, row in enumerate(rows, write.next_id(archived_rows))
    ]
    write.insert_many(archived_rows, archived)
    for chunk in chunks(owners):
        write.db.execute(table.delete().where(table.c.id.in_(chunk)))
    write.db.execute(state.update().values(removal_revision=write.revision))


def _restore(write: Write, condition: ColumnElement[bool], deployment_ids: dict[str, int]) -> None:
    by_table: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for name, content in write.db.execute(select(archived_rows.c.table_name, archived_rows.c.content).where(condition)):
        by_table[name].append(json.loads(content))
    _restore_deployments(write, by_table["events"], deployment_ids)
    for table in metadata.sorted_tables:
        rows = by_table[table.name]
        for column in (column for column in table.c if isinstance(column.type, LargeBinary)):
            for row in rows:
                row[column.name] = None if row.get(column.name) is None else base64.b64decode(row[column.name])
        for key in table.foreign_keys if rows else ():  # a row goes if what it refers to has been deleted since
            if key.column.table not in (events, media):
                rows = _keep_with_target(write, rows, key.parent.name, key.column)
        write.insert_many(table, [dict.fromkeys(table.c.keys()) | row for row in rows])
    write.db.execute(archived_rows.delete().where(condition))


def _keep_with_target(write: Write, rows: list[dict[str, Any]], name: str, target: Column[Any]) -> list[dict[str, Any]]:
    existing: set[int | None] = {None}
    for chunk in chunks({row.get(name) for row in rows} - existing):
        existing.update(write.db.scalars(select(target).where(target.in_(chunk))))
    return [row for row in rows if row.get(name) in existing]


def _restore_deployments(write: Write, event_rows: Sequence[dict[str, Any]], deployment_ids: dict[str, int]) -> None:
    """Replace each event's `deployment` with a `deployment_id`, adding the deployments that are gone."""
    site_ids = SiteIds(write) if event_rows else None
    for row in event_rows:
        values = row.pop("deployment")
        if site_ids and (key := values["key"]) not in deployment_ids:
            # A sheet's deployment that was deleted since must not come back as declared effort.
            site = values.pop("site")
            values["folder"] = values["folder"] or (None if row["key"] else site)
            stored_id = write.db.scalar(select(deployments.c.id).where(deployments.c.key == key))
            deployment_ids[key] = stored_id or write.insert(deployments, site_id=site_ids(site), **values)
        row["deployment_id"] = deployment_ids[values["key"]]
