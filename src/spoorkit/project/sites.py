"""Sites, distances between positions, and the deployment that covers a time."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

from sqlalchemy import select

from spoorkit.formats.cells import name_key
from spoorkit.project.schema import Record, deployments, sites
from spoorkit.project.store import Write

type Position = tuple[float, float]

SAME_SPOT_M = 100
SAME_SITE_M = 1_000
"""Positions further apart than this cannot be a correction of one another's GPS error."""
OTHER_AREA_M = 100_000
"""Sites of one name that are further apart than this belong to different study areas."""
_EARTH_RADIUS_M = 6_371_000


def compute_distance_m(first: Position, second: Position) -> float:
    """Return the great-circle distance between two (latitude, longitude) pairs in degrees."""
    latitude_1, longitude_1, latitude_2, longitude_2 = map(math.radians, (*first, *second))
    east = math.cos(latitude_1) * math.cos(latitude_2) * math.sin((longitude_1 - longitude_2) / 2) ** 2
    return 2 * _EARTH_RADIUS_M * math.asin(min(1, math.sqrt(math.sin((latitude_1 - latitude_2) / 2) ** 2 + east)))


def same_spot(first: Position, second: Position) -> bool:
    return compute_distance_m(first, second) <= SAME_SPOT_M


def get_position(row: Record) -> Position | None:
    return None if row.latitude is None else (row.latitude, row.longitude)


def is_distant(first: Position | None, second: Position | None, limit_m: float = SAME_SITE_M) -> bool:
    """Whether both positions are known and more than `limit_m` apart."""
    return bool(first and second and compute_distance_m(first, second) > limit_m)


def find_covering(candidates: Sequence[Record], time: int | None) -> int | None:
    """Return the id of the latest deployment among `candidates` whose dates include `time`."""
    if time is None:
        return None
    started = [row for row in candidates if row.starts is None or row.starts <= time]
    covering = [row for row in started if row.ends is None or time <= row.ends]
    return max(covering, key=lambda row: row.starts or 0).id if covering else None


def rename_conflicting_sites(write: Write, incoming: Sequence[tuple[str, str, Position | None]]) -> dict[str, str]:
    """Return a new name, such as `cam01 (2)`, for each incoming site whose name a distant stored site has.

    Each item of `incoming` is a deployment's key, site name and position.
    """
    rows = write.db.execute(select(deployments, sites.c.name).join(sites)).all()
    stored_keys, positions = {row.key for row in rows}, defaultdict(list)
    for row in rows:
        positions[name_key(row.name)].append(get_position(row))

    def is_taken(name: str, position: Position | None) -> bool:
        stored = positions.get(name_key(name))
        return bool(stored and all(is_distant(position, other, OTHER_AREA_M) for other in stored))

    return {
        name: next(new for number in count(2) if not is_taken(new := f"{name} ({number})", position))
        for key, name, position in incoming
        if key not in stored_keys and is_taken(name, position)
    }


class SiteIds:
    """Finds a site's id by its name in any letter case, adding the site if it is new."""

    def __init__(self, write: Write) -> None:
        self._write = write
        self._ids = {name_key(name): site_id for site_id, name in write.db.execute(select(sites.c.id, sites.c.name))}
        self._next_id = max(self._ids.values(), default=0) + 1

    def __call__(self, name: str) -> int:
        if (key := name_key(name)) not in self._ids:
            self._write.db.execute(sites.insert(), {"id": self._next_id, "name": name})
            self._ids[key] = self._next_id
            self._next_id += 1
        return int(self._ids[key])
