"""The queue of the Identify page: sightings with no name, grouped into the frames that probably show one animal."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from spoorkit.core.observations import Kind
from spoorkit.project.gate import Filter, Gate
from spoorkit.project.individuals import get_named_mask
from spoorkit.project.labels import UNCLASSIFIED
from spoorkit.project.schema import Status
from spoorkit.project.snapshot import NONE

NAMEABLE_KINDS = (Kind.ANIMAL, UNCLASSIFIED.kind, Kind.UNKNOWN)
MAX_GROUP_SIZE = 24
"""The page shows every frame that it names."""
_MAX_BURST_GAP_S = 10
"""A herd that files past a camera is one event, so only the frames of one burst are pooled."""


class Cursor(NamedTuple):
    """A position in the queue. Unlike an offset, it stays valid while other reviewers name other events."""

    event: int
    frame_index: int
    """Among the event's unnamed observations, in order of label and time."""


class Group(NamedTuple):
    cursor: Cursor
    observation_ids: list[int]
    event_index: int
    """Of its event among those in the queue."""
    event_count: int


def find_next_group(db: Connection, gate: Gate, filters: Filter, cursor: Cursor) -> Group | None:
    """Return the group at or after `cursor`, wrapping round at the end, or None if no sighting matches `filters`."""
    columns = gate.snapshot.columns
    if not (filters.label or filters.kind):
        filters = filters.model_copy(update={"kind": [Kind.ANIMAL, UNCLASSIFIED.kind]})
    is_nameable = gate.of_kinds(*NAMEABLE_KINDS).take(columns["label"]) & (columns["status"] != Status.REJECTED)
    is_nameable &= columns["media"] != NONE
    is_queued = gate.select(filters) & is_nameable & ~get_named_mask(db, gate)
    frame_counts = np.bincount(columns["event"][is_queued])
    event_ids = np.flatnonzero(frame_counts)
    if not len(event_ids):
        return None
    has_frame = cursor.event < len(frame_counts) and cursor.frame_index < frame_counts[cursor.event]
    event_index = int(np.searchsorted(event_ids, cursor.event, "left" if has_frame else "right")) % len(event_ids)
    if not has_frame:
        cursor = Cursor(int(event_ids[event_index]), 0)
    event_rows = np.flatnonzero((columns["event"] == cursor.event) & is_nameable)
    rows = event_rows[is_queued[event_rows]]
    rows = rows[np.lexsort([columns[name][rows] for name in ("id", "media", "time", "label")])]
    burst = _take_burst(gate, rows[cursor.frame_index :][:MAX_GROUP_SIZE], event_rows)
    return Group(cursor, columns["id"][burst].tolist(), event_index, len(event_ids))


def _take_burst(gate: Gate, rows: NDArray[np.intp], event_rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return the leading `rows` that are one burst of one label: only the first, if a file shows two of that label."""
    labels, media_ids, times = (gate.snapshot.columns[name] for name in ("label", "media", "time"))
    label_media_ids = media_ids[event_rows[labels[event_rows] == labels[rows[0]]]]
    if len(np.unique(label_media_ids)) < len(label_media_ids):
        return rows[:1]
    breaks = np.flatnonzero((np.diff(labels[rows]) != 0) | (np.diff(times[rows]) > _MAX_BURST_GAP_S))
    return rows[: breaks[0] + 1] if len(breaks) else rows
