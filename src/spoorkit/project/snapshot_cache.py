"""Results that are derived from one snapshot, and tables that are updated event by event."""

import threading
from collections.abc import Callable, Collection, Hashable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Columns = dict[str, NDArray[Any]]
SortKey = Callable[[Columns], NDArray[np.int64]]
_MAX_RESULTS = 64
_MAX_PARTITION_RESULTS = 128
_MAX_COMPARED_IDS = 16
_MAX_EVENT_TABLES = 8


class SnapshotCache:
    """A bounded cache for one revision. Callers must not modify the values."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._results: dict[Hashable, object] = {}
        # Each table is stored with the ids of the events that changed after it was computed.
        self._event_tables: dict[Hashable, tuple[Columns, frozenset[int]]] = {}
        self._partition_results: dict[tuple[Hashable, range], object] = {}

    def derive_next(self, changed_event_ids: frozenset[int], changed_deployment_ids: set[int]) -> SnapshotCache:
        """Return the next revision's cache, which inherits the event tables and the unchanged partitions' results."""
        cache = SnapshotCache()
        for key, (table, stale_ids) in self._event_tables.copy().items():
            cache._event_tables[key] = table, stale_ids | changed_event_ids
        for (key, partition), result in self._partition_results.copy().items():
            if changed_deployment_ids.isdisjoint(partition):
                cache._partition_results[key, partition] = result
        return cache

    def get_result[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return `compute()`, which is called only if `key` is not cached."""
        return self._get_or_compute(self._results, key, compute, _MAX_RESULTS)

    def get_partition_result[T](self, key: Hashable, deployment_ids: range, compute: Callable[[range], T]) -> T:
        """Like `get_result`, for a value that stays valid until one of `deployment_ids` or its events changes."""
        entries = self._partition_results
        return self._get_or_compute(
            entries, (key, deployment_ids), lambda: compute(deployment_ids), _MAX_PARTITION_RESULTS
        )

    def _get_or_compute[K, T](self, entries: dict[K, object], key: K, compute: Callable[[], T], max_size: int) -> T:
        with self._lock:
            result = cast(T, entries.pop(key)) if key in entries else compute()
            _insert_bounded(entries, key, result, max_size)
            return result

    def get_event_table(
        self,
        key: Hashable,
        columns: Columns,
        summarize: Callable[[Columns], Columns],
        get_sort_key: SortKey,
    ) -> Columns:
        """Return `summarize(columns)` sorted by `get_sort_key`, recomputing only the events that changed.

        `summarize` must return an `event` column, and an event's rows must depend on that event's observations only.
        """
        with self._lock:
            table, stale_ids = self._event_tables.pop(key, (None, frozenset()))
            if table is None:
                table = summarize(columns)
                table = select_rows(table, np.argsort(get_sort_key(table), kind="stable"))
            elif stale_ids:
                changed = summarize(select_rows(columns, find_event_rows(columns, stale_ids)))
                table = _update_sorted(table, find_event_rows(table, stale_ids), changed, get_sort_key)
            _insert_bounded(self._event_tables, key, (table, frozenset[int]()), _MAX_EVENT_TABLES)
            return table


def select_rows(columns: Columns, selection: NDArray[Any] | slice) -> Columns:
    """Apply a boolean mask, an index array or a slice to every column."""
    return {name: values[selection] for name, values in columns.items()}


def find_event_rows(columns: Columns, event_ids: Collection[int]) -> NDArray[np.intp]:
    ids = np.fromiter(event_ids, np.int32)
    # For a few ids, NumPy's "sort" method compares directly, which is faster than a lookup table.
    return np.flatnonzero(np.isin(columns["event"], ids, kind="sort" if len(ids) < _MAX_COMPARED_IDS else "table"))


def replace_rows(columns: Columns, indices: NDArray[np.intp], rows: Columns) -> Columns:
    """Return `columns` with `rows` in place of those at `indices`. Arrays that do not change are shared.

    If the numbers of rows differ, the new ones go to the end.
    """
    if len(indices) != len(rows["event"]):
        is_kept = np.ones(len(columns["event"]), bool)
        is_kept[indices] = False
        return {name: np.concatenate([values[is_kept], rows[name]]) for name, values in columns.items()}
    updated = columns.copy()
    for name, values in columns.items():
        if not np.array_equal(values[indices], rows[name]):
            updated[name] = values.copy()
            updated[name][indices] = rows[name]
    return updated


def _update_sorted(table: Columns, indices: NDArray[np.intp], rows: Columns, get_sort_key: SortKey) -> Columns:
    rows = select_rows(rows, np.argsort(get_sort_key(rows), kind="stable"))
    if np.array_equal(get_sort_key(select_rows(table, indices)), get_sort_key(rows)):
        return replace_rows(table, indices, rows)
    # One gather applies both the deletions and the insertions.
    row_count = len(table["event"])
    positions = np.searchsorted(get_sort_key(table), get_sort_key(rows))
    order = np.insert(
        np.delete(np.arange(row_count), indices),
        positions - np.searchsorted(indices, positions),
        row_count + np.arange(len(positions)),
    )
    return {name: np.concatenate([values, rows[name]]).take(order) for name, values in table.items()}


def _insert_bounded[K, V](entries: dict[K, V], key: K, value: V, max_size: int) -> None:
    entries[key] = value
    if len(entries) > max_size:
        del entries[next(iter(entries))]
