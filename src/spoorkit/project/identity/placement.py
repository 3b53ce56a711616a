"""Which site and deployment a source's events belong to. It is decided again whenever a declaration changes."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from sqlalchemy import exists, func, select

from spoorkit.core.stored_keys import make_stored_key
from spoorkit.core.words import listed
from spoorkit.formats.cells import name_key
from spoorkit.media.discover import natural_order
from spoorkit.project.database import chunks
from spoorkit.project.schema import Record, deployments, events, media, sites
from spoorkit.project.schema.imports import sources
from spoorkit.project.sites import Position, SiteIds, find_covering, get_position, is_distant
from spoorkit.project.store import Write

DEVICE_PREFIX = "field:"
INFERRED_PREFIX = "serial:"
"""Starts the key of a source whose site is only where its camera last was."""
_TYPO_SIMILARITY = 0.75
_INHERITED_COLUMNS = ("latitude", "longitude", "utc_offset_s")
_WHOLE_DEPLOYMENT_COLUMNS = ("starts", "ends", "working_until", "clock_shift_s")


@dataclass
class PlacementChanges:
    deployment_ids: set[int] = field(default_factory=set)
    moved_event_counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By the names of the old and the new site."""

    def describe_moves(self) -> list[str]:
        moves = [f"{count:,} from {old} to {new}" for (old, new), count in self.moved_event_counts.items()]
        return [f"Moved events to another site: {listed(moves)}."] if moves else []


def place_sources(write: Write, source_ids: Collection[int] | None) -> PlacementChanges:
    """Place the events of `source_ids` (None for all sources), and those that are still in undeclared deployments."""
    return _Placement(write).run(source_ids)


def assign_site(write: Write, event_ids: Collection[int], site: str) -> set[int]:
    """Declare that the events were recorded at `site`. Returns their new sources, for `place_sources`."""
    by_source: dict[int, list[int]] = defaultdict(list)
    for chunk in chunks(event_ids):
        query = select(events.c.id, events.c.source_id).where(events.c.id.in_(chunk), events.c.source_id.is_not(None))
        for event_id, source_id in write.db.execute(query):
            by_source[source_id].append(event_id)
    new_ids = set()
    for source in write.db.execute(select(sources).where(sources.c.id.in_(by_source))).all():
        values = source._asdict() | {"site_name": site, "is_declared": True}
        total = write.db.scalar(select(func.count()).where(events.c.source_id == source.id))
        if total == len(by_source[source.id]):
            write.db.execute(sources.update().where(sources.c.id == source.id).values(values))
            new_ids.add(source.id)
            continue
        del values["id"]
        new_id = write.insert(sources, **values | {"key": f"split:{make_stored_key(source.key, write.revision, site)}"})
        for chunk in chunks(by_source[source.id]):
            write.db.execute(events.update().where(events.c.id.in_(chunk)).values(source_id=new_id))
        new_ids.add(new_id)
    return new_ids


def move_events(write: Write, event_ids: Iterable[int], deployment_id: int) -> None:
    for chunk in chunks(event_ids):
        chosen = events.update().where(events.c.id.in_(chunk))
        write.db.execute(chosen.values(deployment_id=deployment_id, revision=write.revision))


def describe_undeclared_deployment(source: Any, site_id: int) -> dict[str, Any]:
    """Return the row of the deployment that holds the events of `source` until a declared one does."""
    position = {"latitude": source.latitude, "longitude": source.longitude}
    return {"key": source.key, "site_id": site_id, "folder": source.directory or source.site_name} | position


def drop_former_positions(declared: Sequence[Record], device_site: str, position: Position | None) -> list[Record]:
    """Leave out the deployments at a device's own site that are far from its `position`, since it has moved."""
    key = name_key(device_site)
    return [row for row in declared if not (name_key(row.name) == key and is_distant(position, get_position(row)))]


def _find_nearest(candidates: Sequence[Record], time: int | None) -> int:
    """Return the id of the deployment whose start or end is nearest to `time`; the last one for no time."""

    def compute_gap_s(row: Record) -> int:
        return min(
            (abs(time - edge) for edge in (row.starts, row.ends) if time is not None and edge is not None), default=0
        )

    return int(min(reversed(candidates), key=compute_gap_s).id)


class _Placement:
    def __init__(self, write: Write) -> None:
        self._write, self._changes = write, PlacementChanges()
        rows = write.db.execute(select(deployments, sites.c.name).join(sites).order_by(deployments.c.id)).all()
        self._by_id, self._by_key = {row.id: row for row in rows}, {row.key: row for row in rows}
        self._declared_by_site: dict[str, list[Record]] = defaultdict(list)
        self._declared_by_serial: dict[str, list[Record]] = defaultdict(list)
        for row in (row for row in rows if row.folder is None):
            self._declared_by_site[name_key(row.name)].append(row)
            if row.serial_number:
                self._declared_by_serial[name_key(row.serial_number)].append(row)

    def run(self, source_ids: Collection[int] | None) -> PlacementChanges:
        if self._declared_by_site or source_ids is None:
            self._add_missing_sources()
        selected: dict[int, tuple[Record, list[Record]]] = {}
        for source in self._sources:
            is_requested = source_ids is None or source.id in source_ids
            if is_requested or source.key in self._by_key:
                candidates = self._find_candidates(source)
                if is_requested or candidates:
                    selected[source.id] = source, candidates
        for chunk in chunks(selected, 500):
            source_events = defaultdict(list)
            query = select(*events.c["id", "source_id", "starts", "deployment_id"]).where(events.c.source_id.in_(chunk))
            for event in self._write.db.execute(query):
                source_events[event.source_id].append(event)
            for source_id, rows in source_events.items():
                self._place(*selected[source_id], rows)
        return self._changes

    @cached_property
    def _sources(self) -> Sequence[Record]:
        in_use = exists().where(events.c.source_id == sources.c.id)
        return self._write.db.execute(select(sources).where(in_use).order_by(sources.c.id)).all()

    @cached_property
    def _site_ids(self) -> SiteIds:
        return SiteIds(self._write)

    def _add_missing_sources(self) -> None:
        """Captures from devices have no source until there may be a declared deployment for them."""
        db, without_source = self._write.db, (events.c.source_id.is_(None), events.c.key.is_(None))
        for deployment_id in db.scalars(select(events.c.deployment_id).where(*without_source).distinct()).all():
            if (row := self._by_id[deployment_id]).folder is None:
                continue
            values = {"site_name": row.name, "latitude": row.latitude, "longitude": row.longitude}
            source_id = db.scalar(select(sources.c.id).where(sources.c.key == row.key)) or self._write.insert(
                sources, key=row.key, is_declared=True, directory="", serial_number="", **values
            )
            chosen = events.update().where(events.c.deployment_id == deployment_id, *without_source)
            db.execute(chosen.values(source_id=source_id))

    def _find_candidates(self, source: Record) -> list[Record]:
        """Return the declared deployments that may hold the events of `source`."""
        if not self._declared_by_site:
            return []
        by_serial = self._declared_by_serial.get(name_key(source.serial_number))
        if by_serial and source.key.startswith(INFERRED_PREFIX) and not source.is_declared:
            return by_serial
        if source.is_declared:
            candidates = self._find_named(source.site_name, *reversed(source.site_name.split("/")))
            # A device's position is a declaration too, unlike a card's GPS tags.
            is_device = source.key.startswith(DEVICE_PREFIX)
            position = get_position(self._by_key.get(source.key, source)) if is_device else None
            return drop_former_positions(candidates, source.site_name.partition("/")[0], position)
        directory = PurePosixPath(source.directory)
        return self._find_named(source.site_name, directory.name) or by_serial or self._find_by_parent(directory)

    def _find_named(self, *names: str) -> list[Record]:
        return next(filter(None, (self._declared_by_site.get(name_key(name)) for name in names)), [])

    def _find_by_parent(self, directory: PurePosixPath) -> list[Record]:
        """The nearest parent named after a site, unless it holds other sites or the sheet seems to have a typo."""
        for parent in directory.parents:
            if candidates := self._find_named(parent.name):
                names = [name_key(part) for part in directory.relative_to(parent).parts]
                other_sites = self._declared_by_site.keys() - self._directory_names
                has_typo = any(difflib.get_close_matches(name, other_sites, 1, _TYPO_SIMILARITY) for name in names)
                return [] if has_typo or parent in self._area_directories else candidates
        return []

    @cached_property
    def _directory_names(self) -> set[str]:
        return {name_key(part) for source in self._sources for part in PurePosixPath(source.directory).parts}

    @cached_property
    def _area_directories(self) -> set[PurePosixPath]:
        """The directories above a camera directory that is named after another site."""
        directories = [PurePosixPath(source.directory) for source in self._sources]
        return {
            parent
            for directory in directories
            if self._find_named(directory.name)
            for parent in directory.parents
            if name_key(parent.name) != name_key(directory.name)
        }

    def _place(self, source: Record, candidates: Sequence[Record], source_events: Sequence[Record]) -> None:
        candidate_ids = {row.id for row in candidates}
        targets = {
            event.id: find_covering(candidates, event.starts)
            or (event.deployment_id if event.deployment_id in candidate_ids else None)
            for event in source_events
        }
        # Files outside the dates go with the rest of their card: its clock was probably wrong.
        # Left in an undeclared deployment, their times would count as effort.
        if len({row.site_id for row in candidates}) == 1:
            covering_ids = set(targets.values())
            choices = [row for row in candidates if row.id in covering_ids] or candidates
            if len(choices) > 1 and None in covering_ids:
                self._follow_file_order(targets)
            for event in (event for event in source_events if targets[event.id] is None):
                targets[event.id] = _find_nearest(choices, event.starts)
        used_ids = set(filter(None, targets.values()))
        default_id = next(iter(used_ids)) if len(used_ids) == 1 else None
        if undeclared := self._by_key.get(source.key):
            for target_id in used_ids - {undeclared.id}:
                self._inherit(target_id, undeclared, is_whole=bool(default_id))
        if default_id is None and None in targets.values():
            default_id = self._prepare_undeclared(source, candidates)
        moves = defaultdict(list)
        for event in source_events:
            if (target_id := targets[event.id] or default_id or event.deployment_id) != event.deployment_id:
                moves[event.deployment_id, target_id].append(event.id)
        for (old_id, target_id), event_ids in moves.items():
            move_events(self._write, event_ids, target_id)
            self._changes.deployment_ids |= {old_id, target_id}
            self._count_move(self._by_id[old_id].name, self._by_id[target_id].name, len(event_ids))

    def _follow_file_order(self, targets: dict[int, int | None]) -> None:
        """Give each event without a deployment that of the preceding file, since file numbers survive a clock reset."""
        first_names = [
            row
            for event_ids in chunks(list(targets))
            for row in self._write.db.execute(
                select(func.min(media.c.name), media.c.event_id)
                .where(media.c.event_id.in_(event_ids))
                .group_by(media.c.event_id)
            )
        ]
        previous_id = None
        for _, event_id in sorted(first_names, key=lambda row: natural_order(row[0])):
            previous_id = targets[event_id] = targets[event_id] or previous_id

    def _count_move(self, old_site: str, new_site: str, event_count: int) -> None:
        if old_site != new_site and event_count:
            self._changes.moved_event_counts[old_site, new_site] += event_count

    def _prepare_undeclared(self, source: Record, candidates: Sequence[Record]) -> int:
        """Return the id of the undeclared deployment of `source`, after adding it or correcting its site."""
        site_ids = {row.site_id for row in candidates}
        site_id = site_ids.pop() if len(site_ids) == 1 else self._site_ids(source.site_name)
        old = self._by_key.get(source.key)
        if old and old.folder is None:  # a sheet has declared it since, so it stays at its site without this source
            key = f"split:{make_stored_key(source.key, self._write.revision)}"
            rename = sources.update().where(sources.c.id == source.id).values(key=key)
            source, old = self._write.db.execute(rename.returning(sources)).one(), None
        if old and old.site_id == site_id and not candidates:
            return int(old.id)
        deployment_id = (
            old.id if old else self._write.insert(deployments, **describe_undeclared_deployment(source, site_id))
        )
        this = deployments.c.id == deployment_id
        self._write.db.execute(deployments.update().where(this).values(site_id=site_id))
        if candidates and candidates[-1].site_id == site_id:
            self._inherit(deployment_id, candidates[-1], is_whole=False)
        new = self._write.db.execute(select(deployments, sites.c.name).join(sites).where(this)).one()
        self._by_id[deployment_id] = new
        if old:
            count = self._write.db.scalar(select(func.count()).where(events.c.deployment_id == deployment_id))
            self._count_move(old.name, new.name, count or 0)
        return int(deployment_id)

    def _inherit(self, deployment_id: int, origin: Record, is_whole: bool) -> None:
        """Fill the deployment's empty columns from `origin`, so that nothing a user entered is lost."""
        names = _INHERITED_COLUMNS + (_WHOLE_DEPLOYMENT_COLUMNS if is_whole else ())
        values = {name: value for name in names if (value := getattr(origin, name)) is not None}
        if values:
            filled = {name: func.coalesce(deployments.c[name], value) for name, value in values.items()}
            self._write.db.execute(deployments.update().where(deployments.c.id == deployment_id).values(filled))
