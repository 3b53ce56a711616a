"""Which stored media row, if any, an incoming file is."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self
from urllib.parse import quote

from sqlalchemy import ColumnElement, Connection, select

from spoorkit.cameratrap.events import camera_folder
from spoorkit.media.fingerprint import hash_prefix
from spoorkit.project.database import chunks
from spoorkit.project.new_records import NewMedia
from spoorkit.project.schema import Record, deployments, events, media
from spoorkit.project.schema.imports import media_versions
from spoorkit.project.store import location_of

_MEDIA = select(
    media, events.c.deployment_id, events.c.source_id, events.c.key.label("event_key"), deployments.c.site_id
).select_from(media.join(events).join(deployments))


@dataclass(frozen=True)
class IncomingFiles:
    """The hashes of all the files of one import. A stored file that is among them has not been replaced by another."""

    content_hashes: set[str] = field(default_factory=set)
    picture_counts: Counter[str] = field(default_factory=Counter)
    """Without flat pictures."""

    @classmethod
    def collect(cls, files: Iterable[NewMedia]) -> Self:
        pictures = {file.sha256: None if file.is_flat else file.picture_sha256 for file in files if file.sha256}
        return cls(set(pictures), Counter(filter(None, pictures.values())))


def find_by_content(db: Connection, hashes: Collection[str], *conditions: ColumnElement[bool]) -> dict[str, Record]:
    """Return the media row for each of `hashes` that is the content hash of a stored file, in any of its versions."""
    rows: dict[str, Record] = {}
    versions = _MEDIA.join(media_versions).add_columns(media_versions.c.sha256.label("version"))
    for chunk in chunks(hashes):
        rows |= {row.sha256: row for row in db.execute(_MEDIA.where(media.c.sha256.in_(chunk), *conditions))}
        if missing := [sha256 for sha256 in chunk if sha256 not in rows]:
            matching = versions.where(media_versions.c.sha256.in_(missing), *conditions)
            rows |= {row.version: row for row in db.execute(matching)}
    return rows


class FileMatcher:
    """Matches a batch of incoming files with stored rows. With `before_id`, only rows of lower ids are candidates."""

    def __init__(
        self, db: Connection, files: Sequence[NewMedia], incoming: IncomingFiles, before_id: int | None = None
    ) -> None:
        self._db, self._incoming = db, incoming
        self._id_limit = [media.c.id < before_id] if before_id else []
        hashes = {sha256 for file in files for sha256 in (file.sha256, file.completes) if sha256}
        self._by_content = find_by_content(db, hashes, *self._id_limit)
        self._claimed_ids = {row.id for sha256, row in self._by_content.items() if sha256 in incoming.content_hashes}
        unmatched = [file for file in files if file.sha256 not in self._by_content]
        self._detailed_files = [file for file in unmatched if not file.is_flat]
        self._by_picture = self._load("picture_sha256", (file.picture_sha256 for file in self._detailed_files))
        self._by_key = self._load("key", (key for file in unmatched for key in (file.key, file.site_key)))
        readable, absent = [file for file in unmatched if file.sha256], [file for file in unmatched if not file.sha256]
        self._unhashed_by_location = self._load("path_key", (quote_location(file.location) for file in readable))
        name_keys = (key for file in readable for key in (file.site_key, file.listing_key))
        self._absent_by_name = self._load("path_key", name_keys, media.c.sha256.is_(None))
        self._by_listing = self._load("path_key", (file.listing_key for file in absent), media.c.sha256.is_not(None))

    def find(self, file: NewMedia) -> Record | None:
        """Return the row that `file` is, or None if it is new. Two different files never get the same row."""
        row = self._by_content.get(file.sha256 or "") or self._by_content.get(file.completes or "")
        row = row or self._find_by_picture(file) or self._find_by_name(file) or self._find_absent(file)
        if row:
            self._claimed_ids.add(row.id)
        return row

    def _load(
        self, column_name: str, values: Iterable[str | None], *conditions: ColumnElement[bool]
    ) -> dict[str | None, list[Record]]:
        rows: dict[str | None, list[Record]] = defaultdict(list)
        for chunk in chunks(set(filter(None, values))):
            query = _MEDIA.where(media.c[column_name].in_(chunk), *conditions, *self._id_limit)
            for row in self._db.execute(query.order_by(media.c.id)):
                rows[getattr(row, column_name)].append(row)
        return rows

    def _is_unclaimed(self, row: Record) -> bool:
        return row.id not in self._claimed_ids and row.sha256 not in self._incoming.content_hashes

    def _find_by_picture(self, file: NewMedia) -> Record | None:
        """Find another version of the file, with other metadata."""
        rows = self._by_picture.get(file.picture_sha256, [])
        rows = [row for row in rows if not _has_other_camera(row, file)]
        if not rows:
            return None
        location, time = quote_location(file.location), file.camera_time
        unclaimed = [row for row in rows if self._is_unclaimed(row)]
        matches = [row for row in unclaimed if row.location == location]
        if matches := matches or [row for row in rows if row.camera_time == time]:
            return matches[0]
        # Both the path and the time differ, so the picture must be unambiguous or the name unchanged.
        is_unique = len(rows) == self._incoming.picture_counts[file.picture_sha256 or ""] == 1
        directory_name, file_name = _split_path(file.location)
        for row in unclaimed:
            stored_directory_name, stored_file_name = _split_path(location_of(row))
            is_same_camera = stored_directory_name == directory_name or bool(row.camera and file.camera)
            if (is_unique or stored_file_name == file_name) and (is_same_camera or _has_moved(row)):
                return row
        return None

    @cached_property
    def _time_shifts_s(self) -> set[int]:
        """Zero, and each amount by which the capture time of a picture with detail has been edited."""
        return {0} | {
            time - rows[0].camera_time
            for file in self._detailed_files
            if len(rows := self._by_picture.get(file.picture_sha256, [])) == 1
            and (time := file.camera_time) is not None
            and rows[0].camera_time is not None
        }

    def _is_same_flat_capture(self, row: Record, file: NewMedia) -> bool:
        """Distinct captures share a flat picture, so its time must be unchanged or shifted like other files'."""
        time = file.camera_time
        if not file.is_flat or row.picture_sha256 != file.picture_sha256 or time is None or row.camera_time is None:
            return False
        return not _has_other_camera(row, file) and time - row.camera_time in self._time_shifts_s

    def _find_by_name(self, file: NewMedia) -> Record | None:
        """Match where the picture hash does not decide: a side is absent, damaged, flat, or from before format 3."""
        for row in self._unhashed_by_location.get(quote_location(file.location), ()):
            # Time-lapse cameras that were started together write the same card paths at the same times.
            if is_card_path(file.location) and file.site_key not in ("", row.key):
                continue
            if not row.picture_sha256 and self._is_unclaimed(row) and _has_same_capture(row, file):
                return row
        for key in dict.fromkeys((file.key, file.site_key)):
            for row in self._by_key.get(key, ()):
                if row.sha256 is None and key == file.key and not file.sha256 and row.camera_time == file.camera_time:
                    return row
                if self._is_unclaimed(row) and (
                    self._is_same_flat_capture(row, file) or _is_same_named_file(row, file, key == file.key)
                ):
                    return row
        return None

    def _find_absent(self, file: NewMedia) -> Record | None:
        """Match a file with a result that was imported without it, in either order, if there is one candidate."""
        if file.sha256:
            rows = self._absent_by_name.get(file.site_key) or self._absent_by_name.get(file.listing_key, [])
            rows = [row for row in rows if row.key != file.key]
        else:
            rows = [row for row in self._by_listing.get(file.listing_key, ()) if file.site_key in ("", row.key)]
            rows = rows if file.observations else []
        time = file.camera_time
        rows = [
            row
            for row in rows
            if self._is_unclaimed(row) and (time == row.camera_time or None in (time, row.camera_time))
        ]
        return rows[0] if len(rows) == 1 else None


def is_damaged_copy(file: NewMedia, row: Record) -> bool:
    """Whether `file`, which matched `row` and has other content, is unreadable or truncated where `row` is not."""
    if row.sha256 is None or file.completes:
        return False
    if file.sha256 is None:
        return bool(file.error)
    if file.picture_sha256 == row.picture_sha256 is not None:
        return False
    is_truncated = bool(file.error) or not file.picture_sha256 or _is_prefix_of_stored(file, row)
    has_more_data = (row.picture_sha256 and not row.error) or (row.byte_count or 0) > (file.byte_count or 0)
    return is_truncated and bool(has_more_data)


def quote_location(location: str) -> str:
    """Return the value of `media.location` for a path, which need not be valid text."""
    return quote(location, safe="/\\: ", errors="surrogateescape")


def is_card_path(location: str) -> bool:
    """Whether `location` is below a `DCIM` directory, so that successive cards may have used it."""
    return "/DCIM/" in location.replace("\\", "/")


def _has_other_camera(row: Record, file: NewMedia) -> bool:
    return bool(row.camera and file.camera and row.camera != file.camera)


def _is_same_named_file(row: Record, file: NewMedia, is_own_key: bool) -> bool:
    time = file.camera_time
    has_same_time = time is not None and time == row.camera_time
    if row.sha256 is None:
        return has_same_time or (is_own_key and None in (time, row.camera_time))
    if file.sha256 is None:
        return has_same_time or (bool(file.error) and file.source_id is not None and file.source_id == row.source_id)
    if _has_other_camera(row, file):
        return False
    if row.byte_count is None:  # from before format 3
        return has_same_time and _split_path(location_of(row)) == _split_path(file.location)
    if has_same_time and not (row.picture_sha256 and file.picture_sha256 and not row.error and not file.error):
        return True
    if not (has_same_time or None in (time, row.camera_time)):
        return False
    is_longer = row.byte_count < (file.byte_count or 0)
    return hash_prefix(file.location, row.byte_count) == row.sha256 if is_longer else _is_prefix_of_stored(file, row)


def _is_prefix_of_stored(file: NewMedia, row: Record) -> bool:
    location = location_of(row)
    if not file.byte_count or file.byte_count >= (row.byte_count or 0) or location == file.location:
        return False
    return not _has_moved(row) and hash_prefix(location, file.byte_count) == file.sha256


def _has_same_capture(row: Record, file: NewMedia) -> bool:
    """For a row with no picture hash at the same path: the same second, or the same boxes with the same scores."""
    if row.camera_time is not None and row.camera_time == file.camera_time:
        return True
    return any(item.box for item in file.observations) and row.predictions == file.prediction_digest


def _has_moved(row: Record) -> bool:
    return not os.path.isfile(location_of(row))  # noqa: PTH113  (unlike Path, it accepts any stored string)


def _split_path(location: str) -> tuple[str, str]:
    """Return the names of the camera directory and of the file, case-folded."""
    path = location.replace("\\", "/").casefold()
    return camera_folder(path).rpartition("/")[2], path.rpartition("/")[2]
