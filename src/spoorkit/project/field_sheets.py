"""Applies a field sheet to a project's deployments."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

from sqlalchemy import bindparam, exists, select

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.words import listed
from spoorkit.formats.field_sheet import SheetRow
from spoorkit.formats.table import plain_heading
from spoorkit.project.archive import describe_deployments
from spoorkit.project.deployments import settle
from spoorkit.project.schema import Record, deployments, events
from spoorkit.project.schema.imports import imports
from spoorkit.project.sites import (
    OTHER_AREA_M,
    SAME_SPOT_M,
    Position,
    SiteIds,
    compute_distance_m,
    get_position,
    is_distant,
)
from spoorkit.project.store import Write

_COLUMNS = ("latitude", "longitude", "utc_offset_s", "starts", "ends", "working_until", "serial_number")


def apply_field_sheet(write: Write, rows: Sequence[SheetRow], import_id: int, move_sites: bool) -> list[str]:
    """Add the sheet's deployments, or correct those whose dates a row overlaps. An empty cell changes nothing.

    Returns:
        Notices for the user, with the numbers of what moved.

    Raises:
        SpoorkitError: The sheet moves stored records by over 1 km, or reuses a site's name over 100 km away, and
            `move_sites` is false.
    """
    before, site_ids = describe_deployments(write), SiteIds(write)
    by_site: dict[int, list[SheetRow]] = defaultdict(list)
    for row in rows:
        by_site[site_ids(row.site)].append(row)
    stored: dict[int, list[Record]] = defaultdict(list)
    has_events = exists().where(events.c.deployment_id == deployments.c.id).label("has_events")
    # Dates that were typed in declare a deployment, as a row does.
    is_declared = deployments.c.folder.is_(None) | deployments.c.starts.is_not(None) | deployments.c.ends.is_not(None)
    for deployment in write.db.execute(select(deployments, has_events).where(is_declared).order_by(deployments.c.id)):
        stored[deployment.site_id].append(deployment)
    inserts, updates, notices = list[dict[str, Any]](), list[dict[str, Any]](), list[str]()
    next_id = write.next_id(deployments)
    for site_id, site_rows in by_site.items():
        matches = _match_rows(site_rows, stored[site_id])
        notices += _check_positions(site_rows, stored[site_id], matches, move_sites)
        for index, row in enumerate(site_rows):
            updates += [_merge(row, deployment._asdict()) | {"row_id": deployment.id} for deployment in matches[index]]
            if not matches[index]:
                identity = {"id": next_id + len(inserts), "key": f"sheet:{write.revision}:{len(inserts)}"}
                inserts.append(_merge(row, {}) | identity | {"site_id": site_id})
    write.insert_many(deployments, inserts)
    if updates:
        write.db.execute(deployments.update().where(deployments.c.id == bindparam("row_id")), updates)
    changed_ids = [row["id"] for row in inserts] + [row["row_id"] for row in updates]
    notices += settle(write, changed_ids, None).describe_moves()
    old, new = ({row["key"]: row for row in state.values()} for state in (before, describe_deployments(write)))
    if changes := {key: (old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)}:
        write.db.execute(
            imports.update().where(imports.c.id == import_id).values(deployment_changes=json.dumps(changes))
        )
    return notices


def _match_rows(rows: Sequence[SheetRow], stored: Sequence[Record]) -> dict[int, list[Record]]:
    """Return, by row index, the deployments of one site that each row corrects."""
    matches: dict[int, list[Record]] = defaultdict(list)
    if len(rows) == 1 and rows[0].starts is None and rows[0].ends is None:  # it describes the site as a whole
        matches[0] = list(stored)
        return matches
    overlaps = [
        (row.overlap_s(other.starts, other.ends), index, other) for index, row in enumerate(rows) for other in stored
    ]
    used_ids = set()
    for overlap_s, index, deployment in sorted(overlaps, key=lambda item: (item[0], item[1], item[2].id), reverse=True):
        if overlap_s and not matches[index] and deployment.id not in used_ids:
            matches[index].append(deployment)
            used_ids.add(deployment.id)
    return matches


def _merge(row: SheetRow, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the deployment's columns: the row's values, and the stored ones where its cells are empty."""
    values = {name: stored.get(name) if (value := getattr(row, name)) is None else value for name in _COLUMNS}
    if (
        row.working_until is None
        and row.ends is not None
        and stored.get("working_until") == stored.get("ends") is not None
    ):
        values["working_until"] = row.ends  # it was declared to work to the end, which has moved
    attributes = json.loads(stored.get("attributes") or "{}") | dict(row.attributes)
    extra = json.loads(stored.get("extra") or "{}")
    if row.attributes:  # where Camtrap DP has room for them
        extra |= {key: value for name, value in attributes.items() if (key := plain_heading(name)) == "habitat"}
        tags = (f"{name}:{value}" for name, value in attributes.items() if plain_heading(name) != "habitat")
        extra["deploymentTags"] = " | ".join(tags)
    encoded = {"attributes": json.dumps(attributes) if attributes else None}
    return values | encoded | {"extra": json.dumps(extra) if row.attributes else stored.get("extra"), "folder": None}


def _check_positions(
    rows: Sequence[SheetRow], stored: Sequence[Record], matches: Mapping[int, Sequence[Record]], move_sites: bool
) -> list[str]:
    """Return notices about one site's positions, or refuse them."""
    site, notices = rows[0].site, []
    positions = {f"stored {deployment.id}": get_position(deployment) for deployment in stored}
    for index, row in enumerate(rows):
        if row.latitude is None or row.longitude is None:
            continue
        position = row.latitude, row.longitude
        for deployment in matches[index]:
            positions[f"stored {deployment.id}"] = position
            if (old := get_position(deployment)) and is_distant(old, position, SAME_SPOT_M):
                if deployment.has_events and is_distant(old, position) and not move_sites:
                    raise _describe_conflict(site, old, position)
                notices.append(f"Moved a deployment at {site} by {_format_distance(old, position)}.")
        if not matches[index]:
            positions[f"row {index}"] = position
            others = [other for deployment in stored if (other := get_position(deployment))]
            is_restated = any(matches.values())  # a sheet that also has the stored deployments is of the same area
            is_other_area = others and all(is_distant(other, position, OTHER_AREA_M) for other in others)
            if is_other_area and any(other.has_events for other in stored) and not (move_sites or is_restated):
                raise _describe_conflict(site, others[0], position)
    pairs = list(combinations(set(filter(None, positions.values())), 2))
    if pairs and is_distant(*(farthest := max(pairs, key=lambda pair: compute_distance_m(*pair)))):
        notices.append(
            f"Warning: deployments at {site} lie {_format_distance(*farthest)} apart, at "
            f"{listed([_format_position(position) for position in sorted(farthest)])}. Check for a mistyped position."
        )
    return notices


def _describe_conflict(site: str, stored: Position, given: Position) -> SpoorkitError:
    return SpoorkitError(
        f"The site {site} has records at {_format_position(stored)}, and the sheet puts it at "
        f"{_format_position(given)}, {_format_distance(stored, given)} away. Nothing was imported. If it is another "
        "site, give it another name. If the stored position is wrong, correct it under Cameras in the web app, or "
        "give --move-sites."
    )


def _format_position(position: Position) -> str:
    return f"({position[0]:.5f}, {position[1]:.5f})"


def _format_distance(first: Position, second: Position) -> str:
    distance_m = compute_distance_m(first, second)
    return f"{distance_m:,.0f} m" if distance_m < 2_000 else f"{distance_m / 1_000:,.0f} km"
