"""The table of detections behind every rate, activity curve and detection history."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spoorkit.core.observations import Kind
from spoorkit.project.ecology import Ints, find_independent, pack_keys
from spoorkit.project.effort import compute_effort
from spoorkit.project.event_tables import get_event_table, get_taxon_table
from spoorkit.project.gate import Filter, Gate, Mask
from spoorkit.project.omissions import Omission, OmissionCode, Unit, report_omission
from spoorkit.project.operation import get_operation
from spoorkit.project.snapshot import NONE
from spoorkit.project.snapshot_cache import Columns, select_rows


class Timing(IntEnum):
    """How an event's time relates to its deployment."""

    VALID = 0
    MISDATED = 1
    """On a reset clock."""
    OUTSIDE_DATES = 2
    UNDATED = 3


_TIMING_REASONS: tuple[tuple[Timing, OmissionCode, str], ...] = (
    (Timing.MISDATED, "misdated", "the camera's clock was reset. Correct the clock."),
    (Timing.OUTSIDE_DATES, "outside_dates", "outside the deployment's working dates. Correct its dates or its clock."),
    (Timing.UNDATED, "undated", "the files have no capture time."),
)


@dataclass(frozen=True)
class Detections:
    """One row for each event and taxon, sorted by label, deployment and time. All arrays have shape (rows,).

    An event counts once, at its finest taxon: `animal`, `bird` and `pheasant` in one event are one pheasant.
    """

    event_ids: NDArray[np.int32]
    label_ids: NDArray[np.int32]
    deployment_ids: NDArray[np.int32]
    starts: Ints
    """The first time at which the taxon is seen, in seconds on the deployment's clock; negative if undated."""
    ends: Ints
    timing: NDArray[np.int8]
    """A `Timing` value."""
    in_effort: Mask
    """The event lies in `Effort.camera_days`, so it belongs in the numerator of a rate."""
    is_independent: Mask
    """It is dated, and starts more than the interval after the taxon's previous event at the deployment."""

    def select(self, selection: NDArray[Any] | slice) -> Detections:
        return Detections(**select_rows(vars(self), selection))


def find_detections(
    gate: Gate, filters: Filter, interval_s: int = 0, deployment_ids: range | None = None
) -> Detections:
    """Return the animals that match `filters`, or whatever other labels or kinds it names.

    Independence is decided before the dates are filtered, so the counts of consecutive periods add up.
    `deployment_ids` restricts the result to those deployments.
    """
    table = get_taxon_table(gate, filters)
    if deployment_ids is not None:
        bounds = np.array([deployment_ids.start, deployment_ids.stop], np.int32)
        table = select_rows(table, slice(*np.searchsorted(table["deployment"], bounds)))
    is_selected = gate.match_labels(filters if filters.label or filters.kind else Filter(kind=[Kind.ANIMAL]))
    mask = is_selected.take(table["label"])
    if filters.site:
        mask &= gate.match_sites(filters).take(table["deployment"])
    if not gate.access.people:
        mask &= ~table["has_person"]
    table = table if mask.all() else select_rows(table, np.flatnonzero(mask))
    table = table | {"timing": locate_events(gate, table)[1]}
    table = _convert_to_deployment_clock(gate, table)
    timing = table["timing"]

    unclassified = compute_effort(gate, filters).unclassified_events
    if deployment_ids is not None:
        unclassified = select_rows(unclassified, slice(*np.searchsorted(unclassified["deployment"], bounds)))
    in_effort = timing <= (Timing.MISDATED if filters.window == (None, None) else Timing.VALID)
    if len(unclassified_ids := unclassified["event"]):
        in_effort &= ~np.isin(table["event"], unclassified_ids, kind="table")
    # A stable sort of 16-bit integers is a radix sort, which keeps the order by deployment and time.
    order = np.argsort(table["label"].astype(np.min_scalar_type(len(is_selected))), kind="stable")
    rows = {name: table[name].take(order) for name in ("event", "label", "deployment", "start", "end")}
    group_ids = (rows["label"].astype(np.int64) << 31) | rows["deployment"]
    is_independent = find_independent(group_ids, rows["start"], rows["end"], interval_s) & (rows["start"] >= 0)
    detections = Detections(
        event_ids=rows["event"],
        label_ids=rows["label"],
        deployment_ids=rows["deployment"],
        starts=rows["start"],
        ends=rows["end"],
        timing=timing.take(order),
        in_effort=in_effort.take(order),
        is_independent=is_independent,
    )
    return detections if filters.window == (None, None) else detections.select(filters.match_times(detections.starts))


def locate_events(gate: Gate, table: Columns) -> tuple[Ints, NDArray[np.int8]]:
    """Return each row's index into `get_operation(gate).dated`, or -1, and its `Timing`.

    `table` has the columns `deployment`, `start` and `utc_offset_s`, and is sorted by the first two.
    """
    operation = get_operation(gate)
    deployment_ids, times = table["deployment"], table["start"]
    interval_indices = operation.dated.find_indices(deployment_ids, times)
    timing = np.zeros(len(times), np.int8)
    outside = np.flatnonzero(interval_indices < 0)
    if len(outside):
        # Declared dates are on the deployment's clock, while a span without them consists of the files' own times.
        local_times = times[outside] + _compute_clock_shifts(gate, select_rows(table, outside))
        order = np.argsort(pack_keys(deployment_ids[outside], local_times))
        interval_indices[outside[order]] = operation.dated.find_indices(
            deployment_ids[outside[order]], local_times[order]
        )
        is_misdated = operation.misdated.find_indices(deployment_ids[outside], times[outside]) >= 0
        conditions = [times[outside] < 0, interval_indices[outside] >= 0, is_misdated]
        timing[outside] = np.select(conditions, [Timing.UNDATED, Timing.VALID, Timing.MISDATED], Timing.OUTSIDE_DATES)
    return interval_indices, timing


def report_timing(
    gate: Gate, deployment_ids: NDArray[np.integer], timing: NDArray[np.int8], unit: Unit
) -> list[Omission]:
    """Count the records whose `timing` is not valid, by cause."""
    omissions = []
    for value, code, reason in _TIMING_REASONS:
        affected_ids = deployment_ids[timing == value]
        sites = (gate.deployments[index].site for index in np.unique(affected_ids).tolist())
        omissions += report_omission(code, len(affected_ids), unit, reason, sites)
    return omissions


def report_unusable_events(gate: Gate, filters: Filter) -> list[Omission]:
    """Count the events that may show an animal, but are neither a detection nor subtracted from the effort."""
    events = get_event_table(gate, filters)
    events = select_rows(events, np.flatnonzero(events["unclassified"] | events["unidentified"]))
    is_selected = gate.match_sites(filters).take(events["deployment"]) & (gate.access.people | ~events["has_person"])
    undated_count = np.count_nonzero(is_selected & events["unclassified"] & (events["start"] < 0))
    unidentified_count = np.count_nonzero(is_selected & ~events["unclassified"] & filters.match_times(events["start"]))
    return [
        *report_omission(
            "undated", int(undated_count), "file", "unreadable or unclassified, and with no capture time."
        ),
        *report_omission(
            "unidentified", int(unidentified_count), "event", "labelled unknown, so no species is detected."
        ),
    ]


def get_utc_offsets(gate: Gate) -> Ints:
    """Return each deployment's offset from UTC by id: the declared one, else one that its files give, else NONE."""
    return gate.snapshot.cache.get_result("UTC offsets", lambda: _find_utc_offsets(gate))


def _find_utc_offsets(gate: Gate) -> Ints:
    table = get_event_table(gate, Filter())
    offsets = gate.by_deployment({key: row.utc_offset_s for key, row in gate.deployments.items()}, NONE)
    indices = np.flatnonzero(table["utc_offset_s"] != NONE)
    deployment_ids, file_offsets = table["deployment"][indices], table["utc_offset_s"][indices]
    # A phone stamps its videos in UTC and its photos in local time, so UTC counts only if nothing else does.
    for mask in (file_offsets != 0, file_offsets == 0):
        mask &= offsets[deployment_ids] == NONE
        offsets[deployment_ids[mask]] = file_offsets[mask]
    return offsets


def _compute_clock_shifts(gate: Gate, table: Columns) -> Ints:
    """Return the seconds to add to each row's time to put it on its deployment's clock."""
    shifts = np.zeros(len(table["start"]), np.int64)
    indices = np.flatnonzero((table["utc_offset_s"] != NONE) & (table["start"] >= 0))
    offsets = get_utc_offsets(gate)[table["deployment"][indices]]
    shifts[indices] = np.where(offsets == NONE, 0, offsets - table["utc_offset_s"][indices])
    return shifts


def _convert_to_deployment_clock(gate: Gate, table: Columns) -> Columns:
    """Shift the events whose files have another UTC offset than their deployment, keeping the table sorted."""
    if not (shifts := _compute_clock_shifts(gate, table)).any():
        return table
    shifted = table | {"start": table["start"] + shifts, "end": table["end"] + shifts}
    return select_rows(shifted, np.argsort(pack_keys(shifted["deployment"], shifted["start"]), kind="stable"))
