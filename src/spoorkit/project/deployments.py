"""Deployments: declared in a field sheet, or standing for a camera directory until they are."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, exists, func, select

from spoorkit.core.clock import to_seconds
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Kind
from spoorkit.media.discover import natural_order
from spoorkit.project.database import chunks
from spoorkit.project.events import refresh_events
from spoorkit.project.health import check_camera, encode_findings
from spoorkit.project.identity.placement import PlacementChanges, assign_site, move_events, place_sources
from spoorkit.project.labels import of_kind
from spoorkit.project.schema import Record, Status, deployments, events, media, observations, sites
from spoorkit.project.sites import SiteIds, find_covering
from spoorkit.project.store import Write

_PLAUSIBLE_TIMES = range(to_seconds(datetime(2200, 1, 1)))
_CHECKED_AT_ONCE = 50


def deployment_id(write: Write, key: str, site: str, **values: Any) -> int:
    """The deployment with that key; it is added if new."""
    known = write.db.scalar(select(deployments.c.id).where(deployments.c.key == key))
    return known or write.insert(deployments, key=key, site_id=SiteIds(write)(site), **values)


def unplaced_sites(write: Write) -> list[str]:
    """The names of those whose folders no field sheet or GPS tag has given a position."""
    unplaced = deployments.c.folder.is_not(None), deployments.c.latitude.is_(None)
    return sorted(set(write.db.scalars(select(sites.c.name).join(deployments).where(*unplaced))), key=natural_order)


def remove_deployment(write: Write, deployment: int) -> None:
    _require(write, deployment)
    if write.db.scalar(select(exists().where(events.c.deployment_id == deployment))):
        raise SpoorkitError("It still has media. Correct its site or dates instead.")
    write.db.execute(deployments.delete().where(deployments.c.id == deployment))
    settle(write, [])


def edit_deployment(write: Write, deployment: int, site: str, **values: Any) -> None:
    """Set the deployment's site and columns. A new site is a declaration, which later field sheets respect."""
    _require(write, deployment)
    this, values["site_id"] = deployments.c.id == deployment, SiteIds(write)(site)
    source_ids: set[int] = set()
    if write.db.scalar(select(deployments.c.site_id).where(this)) != values["site_id"]:
        event_ids = write.db.scalars(select(events.c.id).where(events.c.deployment_id == deployment)).all()
        source_ids = assign_site(write, event_ids, site)
    write.db.execute(deployments.update().where(this).values(values))
    settle(write, [deployment], source_ids)


def correct_clock(write: Write, deployment: int, shift_s: int, first: int | None, last: int | None) -> int:
    """Move the times now shown between `first` and `last` by `shift_s`. The camera's own times are kept."""
    _require(write, deployment)
    in_deployment = select(events.c.id).where(events.c.deployment_id == deployment)
    chosen = media.update().where(media.c.event_id.in_(in_deployment), media.c.time.is_not(None))
    if first is not None:
        chosen = chosen.where(media.c.time >= first)
    if last is not None:
        chosen = chosen.where(media.c.time <= last)
    if first is None and last is None:
        total = func.coalesce(deployments.c.clock_shift_s, 0) + shift_s
        write.db.execute(deployments.update().where(deployments.c.id == deployment).values(clock_shift_s=total))
    moved = write.db.execute(chosen.values(time=media.c.time + shift_s).returning(media.c.event_id, media.c.time)).all()
    if moved and not any(row.time in _PLAUSIBLE_TIMES for row in moved):  # one reset clock does not stand in the way
        raise SpoorkitError("That would move files to before 1970 or after 2200. Check the two times, and the range.")
    refresh_events(write, {row.event_id for row in moved})
    settle(write, [deployment])
    return len(moved)


def _require(write: Write, deployment: int) -> None:
    if not write.db.scalar(select(exists().where(deployments.c.id == deployment))):
        raise SpoorkitError("There is no such deployment. Load the page again.")


def settle(write: Write, changed: Iterable[int], source_ids: Collection[int] | None = ()) -> PlacementChanges:
    """After a change: move events to the declared deployments that cover them, and check the cameras.

    Args:
        changed: The ids of the deployments whose columns or events changed.
        source_ids: The sources whose site must be decided again; None for all.
    """
    changes = place_sources(write, source_ids)
    changed = set(changed) | changes.deployment_ids
    declared = defaultdict(list)
    for row in write.db.execute(select(deployments).where(deployments.c.folder.is_(None)).order_by(deployments.c.id)):
        declared[row.site_id].append(row)
    for site in declared.values():
        if len(site) > 1 and not changed.isdisjoint(row.id for row in site):
            changed |= _share_out(write, site)
    unused = ~exists().where(events.c.deployment_id == deployments.c.id)
    write.db.execute(deployments.delete().where(deployments.c.folder.is_not(None), unused))
    write.db.execute(sites.delete().where(sites.c.id.not_in(select(deployments.c.site_id))))
    for chunk in chunks(sorted(changed), _CHECKED_AT_ONCE):
        _check_cameras(write, chunk)
    return changes


def _share_out(write: Write, site: Sequence[Record]) -> set[int]:
    """Move events between one site's deployments. Those that a package placed stay where it put them."""
    moves = defaultdict(list)
    own = select(events.c.id, events.c.starts, events.c.deployment_id).where(events.c.key.is_(None))
    for event, starts, now in write.db.execute(own.where(events.c.deployment_id.in_([known.id for known in site]))):
        if (target := find_covering(site, starts)) and target != now:
            moves[target].append(event)
    for target, moved in moves.items():
        move_events(write, moved, target)
    return {known.id for known in site} if moves else set()


def _check_cameras(write: Write, deployment_ids: Sequence[int]) -> None:
    """Store the health findings and the first and last capture of each deployment."""
    sighting = exists().where(
        observations.c.event_id == events.c.id,
        observations.c.current,
        observations.c.status != Status.REJECTED,
        observations.c.label_id.not_in(of_kind(Kind.BLANK)),
    )
    chosen = events.c.deployment_id.in_(deployment_ids)
    # Once for each event: in the query for files, a long blank event would cost quadratic time.
    blank_event_ids = set(write.db.scalars(select(events.c.id).where(chosen, ~sighting)))
    files = defaultdict(list)
    query = select(events.c.deployment_id, *media.c["name", "time", "event_id"]).join(events)
    for row in write.db.execute(query.where(chosen, media.c.time.is_not(None))):
        files[row.deployment_id].append(row)
    updates = []
    for row in write.db.execute(
        select(*deployments.c["id", "starts", "ends"]).where(deployments.c.id.in_(deployment_ids))
    ):
        ordered = sorted(files[row.id], key=lambda file: (natural_order(file.name), file.time))
        times = [file.time for file in ordered]
        findings = check_camera(times, [file.event_id in blank_event_ids for file in ordered], row.starts, row.ends)
        span = {"first_capture": min(times, default=None), "last_capture": max(times, default=None)}
        updates.append({"row_id": row.id, "health": encode_findings(findings), **span})
    if updates:
        write.db.execute(deployments.update().where(deployments.c.id == bindparam("row_id")), updates)
