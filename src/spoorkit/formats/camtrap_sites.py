"""Group a Camtrap DP package's deployments into sites with unique names."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from spoorkit.formats.cells import name_key

# Dates entered without a time make one deployment end on the day that the next starts.
_MAX_HANDOVER_OVERLAP_S = 86_400


class DeploymentLocation(NamedTuple):
    """One row of `deployments.csv`. Missing text is empty, and times are in seconds."""

    deployment_id: str
    location_id: str
    location_name: str
    position: tuple[float, float] | None
    start_s: int | None
    end_s: int | None


def assign_site_names(locations: Sequence[DeploymentLocation]) -> dict[str, str]:
    """Return the site name for each `deployment_id`.

    `location_id` identifies a site, then `location_name`, then the position. Sites that share a name get their
    `location_id` appended. A name is never built from coordinates, which are secret.
    """
    names_by_id: dict[str, str] = {}
    for location in locations:
        if location.location_id and location.location_name:
            names_by_id.setdefault(location.location_id, location.location_name)
    ids_by_name = defaultdict[str, set[str]](set)
    for location in locations:
        if location_id := location.location_id:
            ids_by_name[name_key(names_by_id.setdefault(location_id, location_id))].add(location_id)
    for location_id, name in names_by_id.items():
        if len(ids_by_name[name_key(name)]) > 1 and name != location_id:
            names_by_id[location_id] = f"{name} ({location_id})"
    site_names = {
        location.deployment_id: names_by_id.get(location.location_id, location.location_name) for location in locations
    }
    return site_names | _group_by_position([item for item in locations if not site_names[item.deployment_id]])


def _group_by_position(locations: Sequence[DeploymentLocation]) -> dict[str, str]:
    """Consecutive deployments at one position share the first one's ID as their site name.

    Concurrent deployments show that the position is rounded and covers several sites, so those stay separate.
    """
    site_names = {location.deployment_id: location.deployment_id for location in locations}
    by_position = defaultdict[tuple[float, float], list[tuple[int, int, str]]](list)
    for location in locations:
        if location.position and location.start_s is not None:
            period = location.start_s, location.end_s or location.start_s
            by_position[location.position].append((*period, location.deployment_id))
    for periods in map(sorted, by_position.values()):
        if all(later[0] >= earlier[1] - _MAX_HANDOVER_OVERLAP_S for earlier, later in pairwise(periods)):
            site_names |= {deployment_id: periods[0][2] for _, _, deployment_id in periods}
    return site_names
