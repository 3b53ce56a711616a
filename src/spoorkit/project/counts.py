"""The one definition of each count that the table, the map, the dashboard and the exports show."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spoorkit.core.observations import Kind
from spoorkit.project.event_tables import get_event_table
from spoorkit.project.gate import Filter, Gate, GatedCoordinate, GatedText, Mask
from spoorkit.project.schema import Status

_CHUNK_ROWS = 2**16  # so that temporary arrays stay in the processor's cache


@dataclass(frozen=True)
class MapSite:
    id: int
    name: GatedText
    latitude: GatedCoordinate | None
    longitude: GatedCoordinate | None
    observations: int
    """The rows that the table lists for this position."""
    events: int
    """The events with a matching animal, or with whatever other label the filter names."""


@dataclass(frozen=True)
class SiteMap:
    grid: float | None
    sites: list[MapSite]


def count_statuses(gate: Gate, filters: Filter) -> dict[str, int]:
    """Return the number of matching observations in each status. Their sum is the table's total."""
    mask = gate.select(filters)
    statuses = gate.snapshot.columns["status"]
    return {status.name.lower(): int(np.count_nonzero(mask & (statuses == int(status)))) for status in Status}


def get_site_map(gate: Gate, filters: Filter) -> SiteMap:
    """Return each selected site, once for each position that it has had."""
    key = "map", gate.access, filters.model_dump_json()
    return gate.snapshot.cache.get_result(key, lambda: _compute_site_map(gate, filters))


def _compute_site_map(gate: Gate, filters: Filter) -> SiteMap:
    columns = gate.snapshot.columns
    size = max(gate.deployments, default=0) + 1
    is_selected = gate.select(filters)
    observation_counts = _count_by_deployment(columns["deployment"], is_selected, size)
    is_sighting_label = gate.match_labels(filters) if filters.label or filters.kind else gate.of_kinds(Kind.ANIMAL)
    event_table = get_event_table(gate, Filter())
    has_sighting = np.zeros(int(event_table["event"].max(initial=0)) + 1, bool)
    for start in range(0, len(is_selected), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        if is_selected[rows].any():
            is_sighting = is_selected[rows] & is_sighting_label.take(columns["label"][rows])
            has_sighting[columns["event"][rows][is_sighting].astype(np.intp)] = True
    event_counts = _count_by_deployment(event_table["deployment"], has_sighting.take(event_table["event"]), size)
    observations = Counter[tuple[int, GatedText, GatedCoordinate | None, GatedCoordinate | None]]()
    events = observations.copy()
    for deployment in gate.deployments_in(filters):
        location = deployment.site_id, deployment.site, deployment.latitude, deployment.longitude
        observations[location] += int(observation_counts[deployment.id])
        events[location] += int(event_counts[deployment.id])
    sites = [
        MapSite(site_id, name, latitude, longitude, count, events[site_id, name, latitude, longitude])
        for (site_id, name, latitude, longitude), count in observations.items()
    ]
    return SiteMap(gate.grid_degrees, sites)


def _count_by_deployment(deployment_ids: NDArray[np.int32], mask: Mask, size: int) -> NDArray[np.floating]:
    """Count `mask` by deployment id. Rows come in long runs of one deployment, so each run is summed first."""
    run_starts = np.flatnonzero(np.append(len(mask) > 0, deployment_ids[1:] != deployment_ids[:-1]))
    return np.bincount(deployment_ids[run_starts], np.add.reduceat(mask, run_starts, dtype=np.int32), size)
