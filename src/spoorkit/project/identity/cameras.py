"""Which camera recorded each file of an import, and which source that makes it part of."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath, PurePosixPath
from typing import NamedTuple

from sqlalchemy import exists, select

from spoorkit.cameratrap.events import camera_folder
from spoorkit.core.clock import DAY_S
from spoorkit.core.stored_keys import make_stored_key
from spoorkit.core.words import format_count
from spoorkit.formats.cells import name_key
from spoorkit.media.discover import is_video, printable
from spoorkit.project.database import chunks
from spoorkit.project.identity.files import FileMatcher, IncomingFiles, quote_location
from spoorkit.project.identity.placement import INFERRED_PREFIX, assign_site
from spoorkit.project.new_records import NewMedia, name_in_site
from spoorkit.project.schema import Record, deployments, events, sites
from spoorkit.project.schema.imports import sources
from spoorkit.project.sites import Position, same_spot
from spoorkit.project.store import Write

# Volume labels and mount points, which many cards share.
_VOLUME_NAME = re.compile(
    r"(dcim|(?-i:[1-9]\d\d([A-Z\d_]{5}|[a-z\d_]{5}))|photos|images|\w:|[0-9a-f]{4}-[0-9a-f]{4}"
    r"|(no name|untitled|sd ?card|card|sd|disk|usb ?(disk|drive)"
    r"|new volume|removable disk|eos_digital|canon_dc|nikon( \w+)?|lumix|reconyx|bushnell|browning|cuddeback|moultrie"
    r"|spypoint|stealthcam|trailcam)|(no name|untitled|eos_digital|reconyx) \d{1,2})?",
    re.IGNORECASE,
)
_DATE_SUFFIX = re.compile(r"(^|/)(19|20)\d\d[-_.]?(0[1-9]|1[0-2])([-_.]?[0-3]\d)?$")
_BATCH_FILE_COUNT = 2_000


class Source(NamedTuple):
    """A row of `sources`."""

    id: int
    key: str
    site_name: str
    is_declared: bool
    directory: str
    serial_number: str
    latitude: float | None
    longitude: float | None


@dataclass
class CameraFiles:
    """The files of one camera at one GPS position."""

    directory: str
    """Relative to the import's base directory; `.` for the base itself."""
    files: list[NewMedia]
    camera: str = ""
    """Make, model and serial number, if the directory has several cameras."""
    position: Position | None = None
    position_index: int = 0

    @property
    def serial_number(self) -> str:
        return next(
            (file.capture.serial_number for file in self.files if file.capture and file.capture.serial_number), ""
        )


def split_by_position(directory: str, camera: str, bursts: Iterable[Sequence[NewMedia]]) -> list[CameraFiles]:
    """Group one camera's events by their GPS tags, as a tracker's phone needs. An event stays whole."""
    groups: dict[Position | None, list[NewMedia]] = defaultdict(list)
    for burst in bursts:
        position = next((file.capture.position for file in burst if file.capture and file.capture.position), None)
        nearby = (other for other in reversed(groups) if other and position and same_spot(other, position))
        groups[next(nearby, position)] += burst
    if None in groups and len(groups) == 2:  # the frames that had no fix yet
        unlocated = groups.pop(None)
        next(iter(groups.values())).extend(unlocated)
    return [
        CameraFiles(directory, files, camera, position, index) for index, (position, files) in enumerate(groups.items())
    ]


class SourceResolver:
    """Gives each file of an import its source, adding the sources that are new.

    Attributes:
        sources: The sources that were given, by id.
        deployment_ids: For a source that has events already, the deployment of its files that were seen again.
        known_deployment_ids: The deployments that have any of the files already.
        notices: What the user should know about the decisions.
    """

    def __init__(
        self, write: Write, import_id: int, base_directory: str, declared_site: str | None, incoming: IncomingFiles
    ) -> None:
        self._import_id = import_id
        self._write, self._declared_site, self._incoming = write, declared_site, incoming
        self._base = PurePath(printable(base_directory)).as_posix()
        self._stored = {row.id: Source(**row._asdict()) for row in write.db.execute(select(sources))}
        self._by_key = {source.key: source for source in self._stored.values()}
        self._next_id, self._new_sources = write.next_id(sources), list[Source]()
        site_query = select(*deployments.c["id", "folder", "first_capture", "last_capture"], sites.c.name).join(sites)
        self._deployments = {row.id: row for row in write.db.execute(site_query)}
        self._deployments_by_site: dict[str, list[Record]] = defaultdict(list)
        for row in self._deployments.values():
            self._deployments_by_site[name_key(row.name)].append(row)
        in_use = select(sources.c.id).where(exists().where(events.c.source_id == sources.c.id)).order_by(sources.c.id)
        self._latest_by_serial: dict[str, Source] = {}
        self._serials_by_site: dict[str, set[str]] = defaultdict(set)
        for source_id in write.db.scalars(in_use):
            self._index(self._stored[source_id])
        self.sources: dict[int, Source] = {}
        self.deployment_ids: dict[int, int] = {}
        self.known_deployment_ids: set[int] = set()
        self.notices: list[str] = []

    def resolve(self, groups: Sequence[CameraFiles]) -> None:
        """Set `source_id` and the name keys of every file in `groups`."""
        for batch in _batch_groups(groups):
            for group in batch:
                self._set_name_keys(group)
            matcher = FileMatcher(self._write.db, [file for group in batch for file in group.files], self._incoming)
            for group in batch:
                source = self._choose_source(
                    group, [(file, row) for file in group.files if (row := matcher.find(file))]
                )
                self.sources[source.id] = source
                for file in group.files:
                    file.source_id = source.id
        self._save_new_sources()

    def _save_new_sources(self) -> None:
        self._write.insert_many(sources, [source._asdict() for source in self._new_sources])
        self._new_sources.clear()

    def _set_name_keys(self, group: CameraFiles) -> None:
        site = self._name_directory(group.directory)
        names = sorted(file.name.rpartition("/")[2].casefold() for file in group.files if not is_video(file.name))
        listing = make_stored_key(names)
        for file in group.files:
            # A result's bare file name says nothing about its site.
            is_bare = bool(file.key) and not file.sha256 and group.directory == "." and not self._declared_site
            file.site_key = name_in_site(site, file.name) if site and not is_bare else ""
            file.listing_key = name_in_site(listing, file.name)
            file.key = file.key or file.site_key or name_in_site(self._get_path(group), file.name)

    def _get_path(self, group: CameraFiles) -> str:
        return camera_folder(f"{PurePosixPath(self._base, group.directory)}/file").removesuffix("/DCIM")

    def _name_site(self, directory: str) -> str | None:
        """As `_name_directory`, but a directory that is named after a download date stands for its parent."""
        directory = _DATE_SUFFIX.sub("", directory) or "."
        if self._declared_site or directory != ".":
            return self._name_directory(directory)
        name = PurePosixPath(_DATE_SUFFIX.sub("", self._get_path(CameraFiles(directory, [])))).name
        return None if _VOLUME_NAME.fullmatch(name) else name

    def _name_directory(self, directory: str) -> str | None:
        """Return the name that the user or the directory gives; None for a name that many cards share."""
        if self._declared_site:
            return self._declared_site if directory == "." else f"{self._declared_site}/{directory}"
        if directory != ".":
            return None if _VOLUME_NAME.fullmatch(directory) else directory
        name = PurePosixPath(self._get_path(CameraFiles(directory, []))).name
        return None if _VOLUME_NAME.fullmatch(name) else name

    def _choose_source(self, group: CameraFiles, matches: Sequence[tuple[NewMedia, Record]]) -> Source:
        """A directory that has grown, or a card that has moved, continues its source. One stray copy does not."""
        self.known_deployment_ids.update(row.deployment_id for _, row in matches)
        restored = [row for _, row in matches if row.import_id == self._import_id]
        if restored and len(restored) == len(matches) and (source := self._replace_source(group, restored)):
            return source
        # Another camera's flat frames can equal this one's, byte for byte.
        ignores_flat = any(file.picture_sha256 and not file.is_flat for file in group.files)
        matches = [
            (file, row)
            for file, row in matches
            if (row.sha256 or row.camera_time is not None) and not (ignores_flat and file.is_flat)
        ]
        in_place = [row for file, row in matches if file.sha256 and row.location == quote_location(file.location)]
        readable_count = sum(not (file.error or (ignores_flat and file.is_flat)) for file in group.files)
        rows = [row for _, row in matches]
        if not (in_place or 2 * len(rows) > readable_count):
            return self._add_source(group)
        site = self._name_site(group.directory)
        site_rows = [row for row in rows if site and self._is_at_site(row, site)]
        latest = max(site_rows or in_place or rows, key=lambda row: (row.time or 0, row.id))
        stored_site, source = self._deployments[latest.deployment_id], self._stored.get(latest.source_id)
        has_new_files = len(rows) < readable_count
        is_renamed = bool(site and not in_place and not self._is_same_directory(source, group))
        if site and not site_rows and (self._declared_site or is_renamed):
            is_unplaced = bool(source and not source.is_declared and stored_site.folder is not None)
            if not has_new_files and (self._declared_site or (is_unplaced and self._is_sheet_site(site))):
                return self._reassign(group, rows, site)
            self.notices.append(
                f"Left {format_count(len(rows), 'file')} from {site} at {stored_site.name}, as imported before. "
                "If that site is wrong, use: spoorkit imports move"
            )
            source = None
        if source is None:
            source = self._add_source(group)
            if site and not site_rows:
                return source
        self.deployment_ids[source.id] = latest.deployment_id
        return source

    def _replace_source(self, group: CameraFiles, rows: Sequence[Record]) -> Source | None:
        """Give the files of an undone import the site that this import names. Returns None if they have it already."""
        site = self._name_site(group.directory)
        if site is None or any(self._is_at_site(row, site) for row in rows):
            return None
        source = self._add_source(group)
        for chunk in chunks({row.event_id for row in rows}):
            self._write.db.execute(events.update().where(events.c.id.in_(chunk)).values(source_id=source.id))
        return source

    def _is_at_site(self, row: Record, site: str) -> bool:
        source = self._stored.get(row.source_id)
        names = [self._deployments[row.deployment_id].name, *([source.site_name] if source else [])]
        return not {name_key(site), name_key(site.rpartition("/")[2])}.isdisjoint(map(name_key, names))

    def _is_same_directory(self, source: Source | None, group: CameraFiles) -> bool:
        name = PurePosixPath(self._get_path(group)).name
        return source is not None and name_key(PurePosixPath(source.directory).name) == name_key(name)

    def _is_sheet_site(self, site: str) -> bool:
        key = name_key(site.rpartition("/")[2])
        return any(row.folder is None and name_key(row.name) == key for row in self._deployments.values())

    def _reassign(self, group: CameraFiles, rows: Sequence[Record], site: str) -> Source:
        self._save_new_sources()
        source_ids = assign_site(self._write, {row.event_id for row in rows}, site + _describe_suffix(group))
        for row in self._write.db.execute(select(sources).where(sources.c.id.in_(source_ids))):
            self.sources[row.id] = self._stored[row.id] = Source(**row._asdict())
        self._next_id = self._write.next_id(sources)
        return self.sources[min(source_ids)] if source_ids else self._add_source(group)

    def _add_source(self, group: CameraFiles) -> Source:
        path, serial_number = self._get_path(group), group.serial_number
        hashed_files = sorted((file for file in group.files if file.sha256), key=lambda file: file.is_flat)
        first_file = hashed_files[0].sha256 if hashed_files else group.files[0].key
        identity = make_stored_key(path, self._declared_site, first_file, group.position_index)
        key = f"folder:{identity}"
        site, is_declared = self._name_site(group.directory), bool(self._declared_site)
        if site is None and serial_number and (previous := self._latest_by_serial.get(serial_number)):
            site, key = previous.site_name, f"{INFERRED_PREFIX}{identity}"
            path = site if previous.is_declared else previous.directory
            self.notices.append(f"Camera {serial_number} was last at {site}, which is this card's default site.")
        elif site is None:
            site = f"camera {serial_number}" if serial_number else f"card {identity[:6]}"
        elif not is_declared:
            other_serials = self._serials_by_site[name_key(site)]
            if serial_number and not group.camera and other_serials and serial_number not in other_serials:
                self.notices.append(
                    f"{site} has another camera's files, so these are filed at {site} ({serial_number})."
                )
                site = f"{site} ({serial_number})"
        if group.position_index:  # its directory's name belongs to the first position
            path = ""
        latitude, longitude = group.position or (None, None)
        site += _describe_suffix(group, with_camera=not is_declared)
        if stored := self._by_key.get(key):
            if stored.site_name == site:
                return stored
            key = f"{key}:{self._next_id}"
        self._report_overlap(group, site)
        source = Source(self._next_id, key, site, is_declared, path, serial_number, latitude, longitude)
        self._next_id += 1
        self._new_sources.append(source)
        self._by_key[key] = source
        self._index(source)
        return source

    def _report_overlap(self, group: CameraFiles, site: str) -> None:
        """Two cards of the same days at one site may be two cameras whose directories have the same name."""
        times = [time for file in group.files if (time := file.camera_time) is not None]
        for row in self._deployments_by_site.get(name_key(site), ()) if times else ():
            if row.first_capture and min(row.last_capture, max(times)) - max(row.first_capture, min(times)) > DAY_S:
                self.notices.append(
                    f"{site} has other files from the same days. If this card is from another site of that name, "
                    "use: spoorkit imports move"
                )
                return

    def _index(self, source: Source) -> None:
        if source.serial_number:
            self._latest_by_serial[source.serial_number] = source
            self._serials_by_site[name_key(source.site_name)].add(source.serial_number)


def _describe_suffix(group: CameraFiles, with_camera: bool = False) -> str:
    camera = f" ({group.camera})" if group.camera and with_camera else ""
    return camera + (f" #{group.position_index + 1}" if group.position_index else "")


def _batch_groups(groups: Sequence[CameraFiles]) -> Iterator[list[CameraFiles]]:
    batch: list[CameraFiles] = []
    file_count = 0
    for group in groups:
        batch.append(group)
        if (file_count := file_count + len(group.files)) >= _BATCH_FILE_COUNT:
            yield batch
            batch, file_count = [], 0
    yield batch
