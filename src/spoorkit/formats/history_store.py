"""Storage of previous versions: an SQLite index, and each distinct file once under its SHA-256.

It is in the user's data directory, never beside the results, so sharing a results directory shares no earlier version.
"""

import errno
import hashlib
import os
import shutil
import sqlite3
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from spoorkit.core.clock import DAY_S
from spoorkit.core.errors import SpoorkitError
from spoorkit.formats.directories import get_data_directory
from spoorkit.formats.scratch import make_scratch_path

FORMAT_VERSION = 1
_MAX_BYTES, _MIN_RETENTION_S = 10 * 10**9, 90 * DAY_S
_RESERVED_BYTES = 200_000_000
_LOCK_TIMEOUT_S = 600
_SCHEMA = (
    """CREATE TABLE versions (id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB NOT NULL, kind TEXT NOT NULL,
    saved_at REAL NOT NULL, note TEXT NOT NULL)""",
    """CREATE TABLE files (version_id INTEGER NOT NULL, name BLOB NOT NULL, sha256 TEXT NOT NULL, size INTEGER NOT NULL,
    mode INTEGER NOT NULL, PRIMARY KEY (version_id, name)) WITHOUT ROWID""",
    "CREATE INDEX files_by_content ON files (sha256)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)

VersionKind = Literal["file", "files", "pack", "enrolment", "removal", "undone enrolment", "undone removal"]
"""`files` is what one command replaced in an output directory. The last four hold a gallery change's sightings."""


@dataclass(frozen=True)
class Version:
    """Something that a command replaced, removed or changed."""

    id: int
    path: Path
    kind: VersionKind
    saved_at: datetime
    note: str
    file_count: int
    size_bytes: int


class StoredFile(NamedTuple):
    name: str
    """Relative to the version's path; "." for the path itself."""
    sha256: str
    mode: int


class HistoryStore:
    """All methods run in the one write transaction of `open_history`."""

    def __init__(self, directory: Path, database: sqlite3.Connection) -> None:
        self._objects, self._db = directory / "objects", database
        self.released_digests: set[str] = set()

    def add_version(self, path: Path, kind: VersionKind, note: str = "") -> int:
        query = "INSERT INTO versions (path, kind, saved_at, note) VALUES (?, ?, ?, ?) RETURNING id"
        return int(self._db.execute(query, (os.fsencode(path), kind, time.time(), note)).fetchone()[0])

    def add_files(self, version_id: int, sources: Mapping[str, Path]) -> None:
        """Store files by relative name. The caller must replace or delete them next, since they may be hard-linked."""
        for name, source in sources.items():
            status, sha256 = source.stat(), _hash_file(source)
            if not (target := self._get_object_path(sha256)).exists():
                _store_object(source, status, target)
            row = (version_id, os.fsencode(name), sha256, status.st_size, stat.S_IMODE(status.st_mode))
            self._db.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?)", row)

    def can_extend(self, version_id: int, path: Path, names: Iterable[str]) -> bool:
        """Whether the version still exists for `path`, and has none of `names`."""
        exists = self._db.execute("SELECT 1 FROM versions WHERE id = ? AND path = ?", (version_id, os.fsencode(path)))
        query = "SELECT 1 FROM files WHERE version_id = ? AND name = ?"
        return bool(exists.fetchone()) and not any(
            self._db.execute(query, (version_id, os.fsencode(name))).fetchone() for name in names
        )

    def list_versions(self) -> list[Version]:
        """Return all versions, newest first."""
        query = """SELECT id, path, kind, saved_at, note, count(*), sum(size)
            FROM versions JOIN files ON version_id = id GROUP BY id ORDER BY id DESC"""
        return [
            Version(version_id, Path(os.fsdecode(path)), kind, datetime.fromtimestamp(at, UTC).astimezone(), *rest)
            for version_id, path, kind, at, *rest in self._db.execute(query)
        ]

    def list_files(self, version_id: int) -> list[StoredFile]:
        rows = self._db.execute("SELECT name, sha256, mode FROM files WHERE version_id = ?", (version_id,))
        return [StoredFile(os.fsdecode(name), sha256, mode) for name, sha256, mode in rows]

    def set_kind(self, version_id: int, kind: VersionKind) -> None:
        self._db.execute("UPDATE versions SET kind = ? WHERE id = ?", (kind, version_id))

    def extract_file(self, file: StoredFile, target: Path) -> None:
        source = self._get_object_path(file.sha256)
        if not source.is_file() or _hash_file(source) != file.sha256:
            raise SpoorkitError(f"The stored copy {source} is missing or damaged, so nothing was restored.")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
        with suppress(OSError):  # FAT has no permissions
            target.chmod(file.mode | stat.S_IWUSR)

    def delete_files(self, version_id: int, names: Iterable[str]) -> None:
        query = "DELETE FROM files WHERE version_id = ? AND name = ? RETURNING sha256"
        for name in names:
            self.released_digests.update(row[0] for row in self._db.execute(query, (version_id, os.fsencode(name))))

    def delete_version(self, version_id: int) -> None:
        self.delete_files(version_id, [file.name for file in self.list_files(version_id)])
        self._db.execute("DELETE FROM versions WHERE id = ?", (version_id,))

    def expire_versions(self) -> None:
        """Above `_MAX_BYTES`, delete old results, oldest first. Packs, gallery changes and each path's latest stay."""
        query = """SELECT id, sum(size) FROM versions JOIN files ON version_id = id
            WHERE kind IN ('file', 'files') AND saved_at < ? AND id NOT IN (SELECT max(id) FROM versions GROUP BY path)
            GROUP BY id ORDER BY id"""
        excess_bytes = self._db.execute("SELECT total(size) FROM (SELECT DISTINCT sha256, size FROM files)").fetchone()[
            0
        ]
        excess_bytes -= _MAX_BYTES
        if excess_bytes > 0:
            for version_id, size in self._db.execute(query, (time.time() - _MIN_RETENTION_S,)).fetchall():
                if excess_bytes > 0:
                    self.delete_version(version_id)
                    excess_bytes -= size

    def delete_unreferenced_objects(self) -> None:
        for sha256 in self.released_digests:
            if not self._db.execute("SELECT 1 FROM files WHERE sha256 = ?", (sha256,)).fetchone():
                self._get_object_path(sha256).unlink(missing_ok=True)

    def _get_object_path(self, sha256: str) -> Path:
        return self._objects / sha256[:2] / sha256


def get_history_directory() -> Path:
    return get_data_directory() / "history"


@contextmanager
def open_history() -> Iterator[HistoryStore]:
    """Open the store under its write lock, and commit on success."""
    directory = get_history_directory()
    directory.mkdir(0o700, parents=True, exist_ok=True)  # earlier exports may hold exact positions
    try:
        with closing(sqlite3.connect(directory / "index.sqlite", timeout=_LOCK_TIMEOUT_S, autocommit=True)) as database:
            database.executescript("PRAGMA secure_delete = ON; BEGIN IMMEDIATE")
            format_version = database.execute("PRAGMA user_version").fetchone()[0]
            if format_version > FORMAT_VERSION:
                raise SpoorkitError(
                    f"{directory} has format {format_version}, from a newer spoorkit. Upgrade spoorkit."
                )
            for statement in () if format_version else _SCHEMA:
                database.execute(statement)
            yield (store := HistoryStore(directory, database))
            database.execute("COMMIT")
            if store.released_digests:  # after the commit, so that a crash leaves no version without its objects
                database.execute("BEGIN IMMEDIATE")
                store.delete_unreferenced_objects()
    except sqlite3.DatabaseError as error:
        raise SpoorkitError(f"The history in {directory} cannot be used: {error}.") from error


def _store_object(source: Path, status: os.stat_result, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if status.st_nlink == 1:  # through another link, the content could be edited later
        with suppress(OSError):  # another file system, or one without hard links
            target.hardlink_to(source)
            return
    if shutil.disk_usage(target.parent).free < status.st_size + _RESERVED_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(target.parent))
    scratch = make_scratch_path(target.parent)
    try:
        shutil.copyfile(source, scratch)
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
