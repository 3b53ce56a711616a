"""The device's durable queue: an SQLite file, beside a copy of each capture that the hub has not yet confirmed."""

import hashlib
import json
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from spoorkit.core.clock import DAY_S
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Media
from spoorkit.core.options import EVENT_GAP_S
from spoorkit.formats.files import OUTPUT_MARKER, claim_folder, file_stamp, sha256_of
from spoorkit.project.media_store import FolderStore

FORMAT_VERSION = 1
DATABASE = "outbox.sqlite"
RESERVE_BYTES = 200_000_000
"""With less than this to spare, a capture is sent from where it lies and not copied."""
_BALLAST, _BALLAST_BYTES = "ballast", 8_000_000
"""Dropped when the camera fills the disk, so that receipts, which free more, can still be recorded."""
_REMEMBERED = 50_000
"""How many capture times, and names of files that are gone, are kept: enough for a card that comes back."""
_MOST_STALLS = 20
LOSS_REPORT_DAYS = 30
_SCHEMA = f"""
BEGIN;
CREATE TABLE captures (
    id INTEGER PRIMARY KEY AUTOINCREMENT, sha256 TEXT NOT NULL UNIQUE, name TEXT NOT NULL, source BLOB NOT NULL,
    size INTEGER NOT NULL, modified_ns INTEGER NOT NULL, stage INTEGER NOT NULL DEFAULT 0,
    rank INTEGER NOT NULL DEFAULT 0, tries INTEGER NOT NULL DEFAULT 0, sent INTEGER NOT NULL DEFAULT 0,
    problem TEXT NOT NULL DEFAULT '', report TEXT NOT NULL DEFAULT '', preview BLOB NOT NULL DEFAULT x'');
CREATE INDEX captures_in_order ON captures (stage, rank, id, size, sent);
CREATE TABLE seen (source BLOB PRIMARY KEY, size INTEGER NOT NULL, modified_ns INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE events (camera TEXT, time INTEGER, event TEXT NOT NULL, PRIMARY KEY (camera, time)) WITHOUT ROWID;
CREATE TABLE removals (source BLOB PRIMARY KEY, size INTEGER NOT NULL, modified_ns INTEGER NOT NULL, due REAL NOT NULL);
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
Stamp = tuple[int, int]
"""A file's size, and the time of its last change in nanoseconds."""


class OutboxError(SpoorkitError):
    """The outbox cannot be written, as on a full disk. What it holds is safe."""


class Stage(IntEnum):
    TAKEN = 0
    EXAMINED = 1
    REPORTED = 2
    SET_ASIDE = 3


class Item(NamedTuple):
    id: int
    sha256: str
    name: str
    source: bytes
    size: int
    modified_ns: int
    stage: int
    rank: int
    """Lower goes first."""
    tries: int
    """How often a model has been started on it."""
    sent: int
    problem: str
    report: str
    preview: bytes


class Outbox:
    """Safe to share between threads. Every change is flushed to the disk before it returns."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder, self._db, self._lock = folder, database, threading.RLock()
        self._copies = FolderStore(folder / "media")
        self._taking = ""
        self.uncopied_digests: set[str] = set()
        """The queued captures that exist only in the watched folder."""
        self.rescan_needed = threading.Event()
        """Set when files that were delivered must be taken again."""

    @contextmanager
    def change(self) -> Iterator[None]:
        """One transaction, however deeply it is nested."""
        with self._lock, _explained(self.folder):
            if self._db.in_transaction:
                yield
                return
            self._db.execute("BEGIN")
            with self._db:
                yield

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._lock, _explained(self.folder):
            return self._db.execute(statement, values).fetchall()

    def stamp_of(self, location: str) -> Stamp | None:
        """The file as it was when it was last taken."""
        return next(iter(self._run("SELECT size, modified_ns FROM seen WHERE source = ?", os.fsencode(location))), None)

    def take(self, media: Media, stamp: Stamp) -> bool:
        """Queue the file, with a copy if there is space. Return False if it changed meanwhile."""
        path = Path(media.location)
        sha256, source = sha256_of(path), os.fsencode(path)
        with self._lock:
            self._taking = sha256  # or a receipt for the same content could take the copy away
        try:
            self._copy_if_space(sha256, path, stamp[0])
            starts = self._earlier_starts(path, stamp)
            if file_stamp(media.location) != stamp:
                return False
            with self.change():
                if starts:
                    self.save_notes(**{f"completes {sha256}": " ".join(starts)})
                    self._run("DELETE FROM captures WHERE sha256 = ? AND source = ?", starts[0], source)
                self._run("DELETE FROM captures WHERE sha256 = ? AND stage = ?", sha256, Stage.SET_ASIDE)
                add = "INSERT OR IGNORE INTO captures (sha256, name, source, size, modified_ns) VALUES (?, ?, ?, ?, ?)"
                self._run(add, sha256, media.name, source, *stamp)
                self._run("REPLACE INTO seen VALUES (?, ?, ?)", source, *stamp)
                for recovered in (sha256, *starts):
                    self._run("DELETE FROM notes WHERE name = ?", f"lost {recovered}")
            return True
        finally:
            self._taking = ""

    def _copy_if_space(self, sha256: str, path: Path, size: int) -> None:
        if shutil.disk_usage(self.folder).free <= RESERVE_BYTES + size:
            self.uncopied_digests.add(sha256)
            return
        with suppress(SpoorkitError):  # it changed, which the caller detects
            self._copies.put(sha256, path)
            self.uncopied_digests.discard(sha256)

    def check_uncopied(self) -> None:
        """Copy the captures that were queued without a copy, if there is space now. Set aside those that are gone."""
        for sha256 in list(self.uncopied_digests):
            with self._lock:  # or a receipt could arrive between the query and the copy
                rows = self._run("SELECT * FROM captures WHERE sha256 = ? AND stage < 3", sha256)
                if not rows or self._copies.path(sha256).exists():
                    self.uncopied_digests.discard(sha256)
                    continue
                item = Item(*rows[0])
                source = self.path(item)
                if file_stamp(str(source)) == (item.size, item.modified_ns):
                    with suppress(OSError):
                        self._copy_if_space(sha256, source, item.size)
                else:
                    self.repair(item)

    def record_loss(self, key: str, name: str) -> None:
        """Remember that the capture `name` can no longer be delivered."""
        self.save_notes(**{f"lost {key}": json.dumps([time.time(), name])})

    def list_losses(self) -> list[str]:
        """Return the names of the captures that were lost recently, latest first."""
        query = "SELECT value FROM notes WHERE name GLOB 'lost *'"
        return [name for _, name in sorted((json.loads(value) for (value,) in self._run(query)), reverse=True)]

    def _earlier_starts(self, path: Path, stamp: Stamp) -> list[str]:
        """If the file was taken before and has grown, the SHA-256 of as much of it as there was then.

        That is an earlier capture's only if the file went on from it. Its own starts follow, if it is undelivered.
        """
        before = self.stamp_of(str(path))
        if before is None or before[0] >= stamp[0]:
            return []
        start, left = hashlib.sha256(), before[0]
        with path.open("rb") as file:
            while block := file.read(min(left, 2**20)):
                start.update(block)
                left -= len(block)
        return [start.hexdigest(), *self.completed_by(start.hexdigest())][:_MOST_STALLS]

    def completed_by(self, sha256: str) -> list[str]:
        """The captures that may have been only the start of this one, because its writer had stalled."""
        return self.note(f"completes {sha256}").split()

    def path(self, item: Item) -> Path:
        copy = self._copies.path(item.sha256)
        return copy if copy.exists() else Path(os.fsdecode(item.source))

    def waiting(self, stage: Stage, most: int = -1) -> list[Item]:
        rows = self._run("SELECT * FROM captures WHERE stage = ? ORDER BY rank, id LIMIT ?", stage, most)
        return [Item(*row) for row in rows]

    def backlog(self) -> tuple[int, int]:
        """The captures that are on their way, and the bytes left to send."""
        ((count, size),) = self._run("SELECT count(*), total(size - sent) FROM captures WHERE stage < 3")
        return count, int(size)

    def set_aside_count(self) -> int:
        return int(self._run("SELECT count(*) FROM captures WHERE stage = ?", Stage.SET_ASIDE)[0][0])

    def update(self, item: Item, **values: object) -> None:
        self._run(
            f"UPDATE captures SET {', '.join(f'{name} = ?' for name in values)} WHERE id = ?", *values.values(), item.id
        )

    def event_of(self, camera: str, at: int, otherwise: str) -> str:
        """The name of the burst that a capture at that time belongs to."""
        near = "SELECT event FROM events WHERE camera = ? AND time BETWEEN ? AND ? LIMIT 1"
        ((event,),) = self._run(near, camera, at - EVENT_GAP_S, at + EVENT_GAP_S) or [(otherwise,)]
        self._run("INSERT OR IGNORE INTO events VALUES (?, ?, ?)", camera, at, event)
        return str(event)

    def release(self, items: Sequence[Item]) -> None:
        """Only on the hub's receipt."""
        with self._lock:
            with self.change():
                for item in items:
                    self._run("DELETE FROM captures WHERE id = ?", item.id)
            for sha256 in {item.sha256 for item in items} - {self._taking}:
                with suppress(OSError):  # Windows keeps one that a virus scanner has open, until `recover`
                    self._copies.path(sha256).unlink()

    def update_restore_id(self, restore_id: str) -> None:
        """If the hub's `restore_id` is new, its receipts no longer hold: forget which files were delivered."""
        if restore_id != self.note("restore_id"):
            with self.change():
                self._run("DELETE FROM seen WHERE source NOT IN (SELECT source FROM captures)")
                self._run("DELETE FROM removals")
                self.save_notes(restore_id=restore_id)
            self.rescan_needed.set()

    def is_intact(self, item: Item) -> bool | None:
        """None where it cannot be read just now, which is no proof of damage."""
        try:
            return sha256_of(self.path(item)) == item.sha256
        except FileNotFoundError:
            return False
        except OSError:
            return None

    def repair(self, item: Item) -> None:
        """A spoilt copy gives way to the file in the watched folder. If that is no good either, it is set aside."""
        if (intact := self.is_intact(item)) is False:
            self._copies.path(item.sha256).unlink(missing_ok=True)
        if not (intact or self.is_intact(item)):
            self.update(item, stage=Stage.SET_ASIDE, problem="the device's copy is missing or damaged")
            if intact is False:
                self.record_loss(item.sha256, item.name)

    def flag_clock(self) -> None:
        """The clock has jumped, so it was wrong when these were taken, or is now."""
        flagged = "json_set(report, '$.clock_wrong', json('true'))"
        self._run(f"UPDATE captures SET report = {flagged} WHERE stage = ?", Stage.EXAMINED)

    def remove_source(self, item: Item, after_s: float) -> None:
        """Have `remove_sources` delete its file from the watched folder."""
        due = time.time() + after_s if after_s else 0
        self._run("REPLACE INTO removals VALUES (?, ?, ?, ?)", item.source, item.size, item.modified_ns, due)

    def remove_sources(self) -> None:
        """Those that are due, unless they have been written to since."""
        due = self._run("SELECT source, size, modified_ns FROM removals WHERE due <= ?", time.time())
        for source, *stamp in due:
            if file_stamp(location := os.fsdecode(source)) == tuple(stamp):
                with suppress(OSError):
                    Path(location).unlink()
        with self.change():
            for source, *_ in due:
                self._run("DELETE FROM removals WHERE source = ?", source)

    def note(self, name: str) -> str:
        return next((str(value) for (value,) in self._run("SELECT value FROM notes WHERE name = ?", name)), "")

    def save_notes(self, **notes: str) -> None:
        with self.change():
            for name, value in notes.items():
                self._run("REPLACE INTO notes VALUES (?, ?)", name, value)

    def recover(self) -> None:
        """Drop what a crash left half done or is of no more use, and give what was set aside another try."""
        with self._lock, suppress(OutboxError, OSError):
            self._prune()
            wanted = {sha256 for (sha256,) in self._run("SELECT sha256 FROM captures")}
            for copy in self.folder.glob("media/*/*"):
                if copy.name not in wanted:
                    copy.unlink()
            self.uncopied_digests = {sha256 for sha256 in wanted if not self._copies.path(sha256).exists()}
            for item in self.waiting(Stage.SET_ASIDE):
                if intact := self.is_intact(item):
                    self.update(item, stage=Stage.EXAMINED if item.report else Stage.TAKEN, problem="")
                    self._run("DELETE FROM notes WHERE name = ?", f"lost {item.sha256}")
                elif intact is False:  # if its card comes back, the file is then taken as new
                    self._run("DELETE FROM seen WHERE source = ? AND modified_ns = ?", item.source, item.modified_ns)
                    self.record_loss(item.sha256, item.name)
                    self.release([item])
            if not (self.folder / _BALLAST).exists() and shutil.disk_usage(self.folder).free > RESERVE_BYTES:
                (self.folder / _BALLAST).write_bytes(os.urandom(_BALLAST_BYTES))

    def _prune(self) -> None:
        """A file that is still there is never forgotten, or it would be taken again."""
        with self.change():
            oldest = "SELECT source FROM seen ORDER BY modified_ns DESC LIMIT -1 OFFSET ?"
            for (source,) in self._run(oldest, _REMEMBERED):
                if file_stamp(os.fsdecode(source)) is None:
                    self._run("DELETE FROM seen WHERE source = ?", source)
            cut = "SELECT time FROM events ORDER BY time DESC LIMIT 1 OFFSET ?"
            self._run(f"DELETE FROM events WHERE time <= ({cut})", _REMEMBERED)
            expired = "DELETE FROM notes WHERE name GLOB 'lost *' AND json_extract(value, '$[0]') < ?"
            self._run(expired, time.time() - LOSS_REPORT_DAYS * DAY_S)
            waiting = "SELECT 'completes ' || sha256 FROM captures"
            self._run(f"DELETE FROM notes WHERE name LIKE 'completes %' AND name NOT IN ({waiting})")


@contextmanager
def open_outbox(folder: Path) -> Iterator[Outbox]:
    marker = folder / OUTPUT_MARKER  # which also keeps a watcher of the folder above out of it
    if not (marker.is_file() and marker.stat().st_size == 0):  # as the first outboxes were marked
        claim_folder(folder, "outbox")
        with suppress(PermissionError):  # a memory card has no permissions to set
            folder.chmod(0o700)
    with closing(
        sqlite3.connect(folder / DATABASE, timeout=0, isolation_level=None, check_same_thread=False)
    ) as database:
        with _explained(folder):
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL"
            )
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT_VERSION:
                raise SpoorkitError(f"This outbox has format {version}, from a newer spoorkit. Upgrade spoorkit.")
            database.executescript("BEGIN EXCLUSIVE; COMMIT" if version else _SCHEMA)
        outbox = Outbox(folder, database)
        outbox.recover()
        yield outbox


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise SpoorkitError("This device is being run already. Stop the other `spoorkit field watch`.") from error
        with suppress(OSError):
            (folder / _BALLAST).unlink()
        raise OutboxError(f"The outbox cannot be written: {error}.") from error
    except sqlite3.DatabaseError as error:
        advice = "Move that folder away; files that are still in the watched folder are then sent afresh"
        raise SpoorkitError(f"The outbox in {folder} is damaged: {error}. {advice}.") from error
