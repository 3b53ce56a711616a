"""The current observations as arrays in memory, so that a million can be filtered, sorted and counted at once.

It follows the database by revision: only events that changed since the last look are read again.
"""

import threading
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Integer, cast, func, select

from spoorkit.project.labels import Label, read_labels
from spoorkit.project.schema import Record, deployments, events, labels, media, observations, sites, state
from spoorkit.project.snapshot_cache import Columns, SnapshotCache, find_event_rows, replace_rows
from spoorkit.project.store import Project, Settings, read_settings

NONE = -(2**31)
"""Stands for a missing number."""

_COLUMNS: dict[str, tuple[Any, type]] = {
    "id": (observations.c.id, np.int32),
    "event": (observations.c.event_id, np.int32),
    "media": (func.coalesce(observations.c.media_id, NONE), np.int32),
    "deployment": (events.c.deployment_id, np.int32),
    "time": (func.coalesce(media.c.time, events.c.starts, NONE), np.int64),
    "utc_offset_s": (func.coalesce(media.c.utc_offset_s, NONE), np.int32),
    "label": (observations.c.label_id, np.int32),
    "predicted": (func.coalesce(observations.c.predicted_label_id, 0), np.int32),
    "score": (func.coalesce(observations.c.score, -1.0), np.float32),
    "certainty": (events.c.certainty, np.float32),
    "status": (observations.c.status, np.int8),
    "checked": (cast(observations.c.checked, Integer), np.bool_),
    "imported": (cast(observations.c.extra.is_not(None), Integer), np.bool_),
    "has_person": (cast(events.c.has_person, Integer), np.bool_),
}


@dataclass(frozen=True)
class Snapshot:
    """Everything, exact and unfiltered. Only the gate may hand any of it on."""

    revision: int
    settings: Settings
    labels: dict[int, Label]
    deployments: list[Record]
    columns: Columns
    cache: SnapshotCache = field(default_factory=SnapshotCache)


class Snapshots:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._lock = threading.Lock()
        self._last: Snapshot | None = None

    def latest(self) -> Snapshot:
        with self._lock, self.project.read_committed() as db:
            last, revision = self._last, db.execute(select(state.c.revision)).scalar_one()
            if last is None or last.revision != revision:
                last = self._last = _read_snapshot(db, revision, last)
            return last


def _read_snapshot(db: Connection, revision: int, last: Snapshot | None) -> Snapshot:
    """Read the project at `revision`, reusing whatever has not changed since `last`."""
    if last and (db.scalar(select(state.c.removal_revision)) or 0) > last.revision:
        last = None  # a removed event has no revision to find it by
    settings = read_settings(db)
    query = select(deployments, sites.c.name.label("site")).join(sites).order_by(deployments.c.id)
    deployment_rows = list(db.execute(query))
    if last is None:
        return Snapshot(revision, settings, read_labels(db), deployment_rows, _read(db, None))

    event_ids = frozenset(db.scalars(select(events.c.id).where(events.c.revision > last.revision)))
    stale_indices = find_event_rows(last.columns, event_ids)
    changed = _read(db, last.revision)
    columns = replace_rows(last.columns, stale_indices, changed)
    # Labels are added, or get a revision when their taxon is edited. They are never removed.
    label_count, label_revision = db.execute(
        select(func.count(), func.max(labels.c.revision)).select_from(labels)
    ).one()
    if label_count != len(last.labels) or (label_revision or 0) > last.revision:
        return Snapshot(revision, settings, read_labels(db), deployment_rows, columns)
    if settings != last.settings or deployment_rows != last.deployments:
        deployment_ids = {row.id for row in (*deployment_rows, *last.deployments)}
    else:
        deployment_ids = {*last.columns["deployment"][stale_indices].tolist(), *changed["deployment"].tolist()}
    # Event tables depend on the labels' hierarchy, which a package's taxonomy extends.
    is_same_taxonomy = settings.package == last.settings.package
    cache = last.cache.derive_next(event_ids, deployment_ids) if is_same_taxonomy else SnapshotCache()
    return Snapshot(revision, settings, last.labels, deployment_rows, columns, cache)


def _read(db: Connection, after_revision: int | None) -> Columns:
    tables = events.join(observations).outerjoin(media, observations.c.media_id == media.c.id)
    query = select(*(column for column, _ in _COLUMNS.values())).select_from(tables).where(observations.c.current)
    if after_revision is not None:
        query = query.where(events.c.id.in_(select(events.c.id).where(events.c.revision > after_revision)))
    parts: dict[str, list[NDArray[Any]]] = {name: [np.empty(0, kind)] for name, (_, kind) in _COLUMNS.items()}
    for rows in db.execute(query.execution_options(yield_per=50_000)).partitions():
        table = np.fromiter(chain.from_iterable(rows), np.float64).reshape(len(rows), -1)
        for (name, (_, kind)), values in zip(_COLUMNS.items(), table.T, strict=True):
            parts[name].append(values.astype(kind))
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}
