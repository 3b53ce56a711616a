"""Independent detections counted by partition of the deployments, so that a review recomputes one partition only."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from spoorkit.core.clock import DAY_S
from spoorkit.project.detections import Detections, Timing, find_detections, get_utc_offsets, report_timing
from spoorkit.project.ecology import Floats, Ints, count_by_time_of_day, solar_hours
from spoorkit.project.gate import Filter, Gate
from spoorkit.project.omissions import Omission, report_omission
from spoorkit.project.snapshot import NONE

_PARTITION_COUNT = 8


@dataclass(frozen=True)
class DetectionCounts:
    by_label: dict[int, int]
    """The independent detections within the effort, for each label that has any detection."""
    uncounted: Detections
    """The independent or undated detections outside the effort."""
    _timed: tuple[NDArray[np.int32], NDArray[np.int32], Ints]
    """The label, deployment and time of the independent detections whose time of day is valid."""
    _activity: dict[int, tuple[Ints, Ints]] = field(default_factory=dict)

    def get_activity(self, gate: Gate, label_id: int) -> tuple[Ints, Ints]:
        """Return the histograms of a label's detections by clock time and by sun time."""
        if label_id not in self._activity:
            label_ids, deployment_ids, times = self._timed
            rows = slice(*np.searchsorted(label_ids, [label_id, label_id + 1]))
            sun_hours = _compute_sun_hours(gate, deployment_ids[rows].astype(np.intp), times[rows])
            self._activity[label_id] = count_by_time_of_day(times[rows] % DAY_S / 3600), count_by_time_of_day(sun_hours)
        return self._activity[label_id]


def count_detections(gate: Gate, filters: Filter, interval_s: int) -> list[DetectionCounts]:
    """Return the counts of each partition that has a selected deployment."""
    size = math.ceil((max(gate.deployments, default=0) + 1) / _PARTITION_COUNT)
    starts = sorted({deployment.id // size * size for deployment in gate.deployments_in(filters)})
    key = "detection counts", gate.access, filters.model_dump_json(), interval_s
    return [
        gate.snapshot.cache.get_partition_result(
            key,
            range(start, start + size),
            lambda deployment_ids: _count_partition(find_detections(gate, filters, interval_s, deployment_ids)),
        )
        for start in starts
    ]


def report_uncounted(gate: Gate, partitions: list[DetectionCounts]) -> list[Omission]:
    if not partitions:
        return []
    deployment_ids = np.concatenate([partition.uncounted.deployment_ids for partition in partitions])
    timing = np.concatenate([partition.uncounted.timing for partition in partitions])
    reason = "their events are only partly classified, so they are not in the effort."
    return [
        *report_timing(gate, deployment_ids, timing, "detection"),
        *report_omission("partly_classified", int(np.count_nonzero(timing == Timing.VALID)), "detection", reason),
    ]


def _count_partition(detections: Detections) -> DetectionCounts:
    label_ids = detections.label_ids
    first_indices = np.flatnonzero(np.diff(label_ids, prepend=0))
    counts = np.add.reduceat(detections.is_independent & detections.in_effort, first_indices, dtype=np.int64)
    is_uncounted = ~detections.in_effort & (detections.is_independent | (detections.timing == Timing.UNDATED))
    # The time of day needs no effort, only a valid clock.
    timed = np.flatnonzero(detections.is_independent & (detections.timing == Timing.VALID))
    return DetectionCounts(
        dict(zip(label_ids[first_indices].tolist(), counts.tolist(), strict=True)),
        detections.select(np.flatnonzero(is_uncounted)),
        (label_ids.take(timed), detections.deployment_ids.take(timed), detections.starts.take(timed)),
    )


def _compute_sun_hours(gate: Gate, deployment_ids: Ints, times: Ints) -> Floats:
    """Return the sun time of those `times` whose deployment has a position and a time zone."""
    key = "positions", gate.access.exact
    latitudes, longitudes = gate.snapshot.cache.get_result(key, lambda: _tabulate_positions(gate))
    offsets = get_utc_offsets(gate)
    is_located = (np.isfinite(latitudes) & (offsets != NONE)).take(deployment_ids)
    located_ids = deployment_ids[is_located]
    utc_times = times[is_located] - offsets.take(located_ids)
    return solar_hours(utc_times, latitudes.take(located_ids), longitudes.take(located_ids))


def _tabulate_positions(gate: Gate) -> tuple[Floats, Floats]:
    latitudes = gate.by_deployment({key: row.latitude for key, row in gate.deployments.items()}, np.nan)
    longitudes = gate.by_deployment({key: row.longitude for key, row in gate.deployments.items()}, np.nan)
    return latitudes.astype(np.float32), longitudes.astype(np.float32)
