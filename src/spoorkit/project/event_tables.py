"""Observations reduced to events: which events are classified, and which animals each one shows."""

import numpy as np

from spoorkit.core.observations import Kind
from spoorkit.project.ecology import Ints, pack_keys
from spoorkit.project.gate import Filter, Gate, Mask
from spoorkit.project.label_hierarchy import get_ancestors, get_kingdom_label_id
from spoorkit.project.labels import UNCLASSIFIED
from spoorkit.project.schema import Status
from spoorkit.project.snapshot import NONE
from spoorkit.project.snapshot_cache import Columns, select_rows

_LABEL_BITS = 31


def get_event_table(gate: Gate, filters: Filter) -> Columns:
    """Return one row for each event, sorted by deployment and time. Only `filters.status` applies.

    Columns: `event`, `deployment`, `start`, `end` (negative if undated), `utc_offset_s`, `has_person`, and:
    `unclassified`: a file is unlabelled, unreadable, or has a status that `filters` excludes.
    `person_and_animal`: it shows both. `unnamed`: its only animals are unreviewed and labelled `animal`.
    `named_by_model`: a model predicted a taxon below `animal`. `unidentified`: it has an `unknown` and no animal.
    """
    key = "events", frozenset(filters.status)
    return gate.snapshot.cache.get_event_table(
        key,
        gate.snapshot.columns,
        lambda columns: _summarize_events(gate, columns, filters),
        lambda table: pack_keys(table["deployment"], table["start"]),
    )


def get_taxon_table(gate: Gate, filters: Filter) -> Columns:
    """Return one row for each event and label, sorted by deployment and time.

    A label is dropped from an event that also has one of its lower taxa. Blank, unclassified and rejected observations
    have no row. Only the status and score of `filters` apply, and events with a person are included.

    Columns: `event`, `deployment`, `label`, `start`, `end` (negative if undated), `utc_offset_s`, `has_person`.
    """
    key = "taxa", frozenset(filters.status), filters.min_score, filters.max_score
    return gate.snapshot.cache.get_event_table(
        key,
        gate.snapshot.columns,
        lambda columns: _summarize_taxa(gate, columns, filters),
        lambda table: pack_keys(table["deployment"], table["start"]),
    )


def _summarize_events(gate: Gate, columns: Columns, filters: Filter) -> Columns:
    order = np.argsort(columns["event"], kind="stable")
    rows = select_rows(columns, order)
    first_indices = _find_group_starts(rows["event"])

    def is_any(mask: Mask) -> Mask:
        result: Mask = np.logical_or.reduceat(mask, first_indices)
        return result

    is_standing = rows["status"] != Status.REJECTED
    is_unlabelled = gate.of_kinds(UNCLASSIFIED.kind, Kind.ERROR).take(rows["label"])
    is_pending = is_standing & (is_unlabelled | ~filters.match_status(rows["status"]))
    is_event_level = rows["media"] == NONE
    # A label for the whole event classifies all of its files.
    is_covered = is_any(is_standing & ~is_pending & is_event_level)
    is_named_label = gate.of_kinds(Kind.ANIMAL)
    is_animal = is_standing & is_named_label.take(rows["label"])
    is_named_label[get_kingdom_label_id(gate.snapshot) or 0] = False
    is_resolved = is_animal & (is_named_label.take(rows["label"]) | (rows["status"] != Status.UNREVIEWED))
    return {
        "event": rows["event"][first_indices],
        "deployment": rows["deployment"][first_indices],
        "utc_offset_s": rows["utc_offset_s"][first_indices],
        "start": np.minimum.reduceat(rows["time"], first_indices),
        "end": np.maximum.reduceat(rows["time"], first_indices),
        "unclassified": is_any(is_pending & is_event_level) | (is_any(is_pending) & ~is_covered),
        "has_person": rows["has_person"][first_indices],
        "person_and_animal": is_any(is_animal & rows["has_person"]),
        "unnamed": is_any(is_animal) & ~is_any(is_resolved),
        "unidentified": is_any(is_standing & gate.of_kinds(Kind.UNKNOWN).take(rows["label"])) & ~is_any(is_animal),
        "named_by_model": is_any(is_named_label.take(rows["predicted"])),
    }


def _summarize_taxa(gate: Gate, columns: Columns, filters: Filter) -> Columns:
    is_counted = filters.match_status(columns["status"]) & filters.match_score(columns["score"], columns["status"])
    is_counted &= columns["status"] != Status.REJECTED
    is_counted &= ~gate.of_kinds(UNCLASSIFIED.kind, Kind.ERROR).take(columns["label"])
    # In Camtrap DP the event-level labels are the result, and media-level ones are working material.
    is_event_level = columns["media"] == NONE
    overruling_events = columns["event"][is_counted & is_event_level & columns["imported"]]
    is_counted &= is_event_level | columns["checked"] | ~np.isin(columns["event"], overruling_events)
    indices = np.flatnonzero(is_counted & ~gate.of_kinds(Kind.BLANK).take(columns["label"]))

    keys = (columns["event"][indices].astype(np.int64) << _LABEL_BITS) | columns["label"][indices]
    order = np.argsort(keys, kind="stable")
    first_indices = _find_group_starts(keys[order])
    first_rows = indices[order[first_indices]]
    times = columns["time"][indices[order]]
    table = {name: columns[name][first_rows] for name in ("event", "deployment", "label", "utc_offset_s", "has_person")}
    table["start"] = np.minimum.reduceat(times, first_indices)
    table["end"] = np.maximum.reduceat(times, first_indices)
    return select_rows(table, ~_find_higher_taxa(table, get_ancestors(gate.snapshot)))


def _find_higher_taxa(table: Columns, ancestors: dict[int, frozenset[int]]) -> Mask:
    """Mark the rows whose label is a higher taxon of another label in the same event. `table` is sorted by event."""
    events, labels = table["event"], table["label"].astype(np.int64)
    related_pairs = [
        (higher << _LABEL_BITS) | lower for lower, higher_ids in ancestors.items() for higher in higher_ids
    ]
    is_higher = np.zeros(len(events), bool)
    distance = 1
    while len(left := np.flatnonzero(events[:-distance] == events[distance:])):
        for higher, lower in ((left, left + distance), (left + distance, left)):
            is_higher[higher] |= np.isin((labels[higher] << _LABEL_BITS) | labels[lower], related_pairs)
        distance += 1
    return is_higher


def _find_group_starts(sorted_keys: Ints) -> Ints:
    return np.flatnonzero(np.diff(sorted_keys, prepend=-1))
