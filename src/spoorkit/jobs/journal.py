"""A run's record of every frame and tile that the networks have seen, from which it resumes.

It holds evidence, not answers, so another country or policy needs no second pass over the card.
"""

import sqlite3
import zlib
from array import array
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pydantic import TypeAdapter

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Capture, Media
from spoorkit.core.stored_keys import describe_layout
from spoorkit.jobs.journal_paths import collect_legacy_journals, get_journal_path
from spoorkit.models.evidence import Evidence, FileEvidence, Frame

# A journal of another version is started afresh: it is a cache, and the results are elsewhere.
_VERSION = zlib.crc32(repr((3, describe_layout(Capture), describe_layout(Evidence))).encode()) >> 1
_SCHEMA = f"""
BEGIN;
DROP TABLE IF EXISTS files; DROP TABLE IF EXISTS frames; DROP TABLE IF EXISTS tiles; DROP TABLE IF EXISTS state;
DROP TABLE IF EXISTS marks;
CREATE TABLE files (name TEXT PRIMARY KEY, stamp TEXT, capture BLOB, error TEXT DEFAULT '', done DEFAULT 0);
CREATE TABLE frames (name TEXT, number INTEGER, evidence BLOB, thumbnail BLOB, times BLOB, PRIMARY KEY (name, number));
CREATE TABLE tiles (key TEXT PRIMARY KEY, found BLOB);
CREATE TABLE state (delivered); INSERT INTO state VALUES (0);
PRAGMA user_version = {_VERSION};
COMMIT;
"""
FILE_CHANGED = "the file changed while it was being read"
_PHOTO = -1
_CAPTURE, _EVIDENCE = TypeAdapter(Capture), TypeAdapter(Evidence)


class Journal:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._db = database

    def knows(self, media: Media) -> bool:
        return bool(self._db.execute("SELECT 1 FROM files WHERE name = ?", (media.name,)).fetchone())

    def is_done(self, media: Media, stamp: str) -> bool:
        """`stamp` is a key of the model and its settings, then the content hash. Failed files are never done."""
        query = "SELECT 1 FROM files WHERE name = ? AND stamp = ? AND done AND error = ''"
        return bool(self._db.execute(query, (media.name, stamp)).fetchone())

    def verify_content(self, media: Media, sha256: str) -> bool:
        """Whether the file's evidence is of the content `sha256`. If not, the evidence is deleted."""
        (stamp,) = self._db.execute("SELECT stamp FROM files WHERE name = ?", (media.name,)).fetchone()
        if not (is_unchanged := str(stamp).endswith(sha256)):
            self.finish(media, "", FILE_CHANGED)
        return is_unchanged

    def frame_numbers(self, media: Media, stamp: str) -> set[int]:
        query = "SELECT number FROM frames JOIN files USING (name) WHERE name = ? AND stamp = ?"
        return {number for (number,) in self._db.execute(query, (media.name, stamp))}

    def add_frame(self, media: Media, stamp: str, capture: Capture, frame: Frame) -> None:
        number = _PHOTO if frame.number is None else frame.number
        with self._db:
            self._begin(media, stamp)
            self._db.execute("UPDATE files SET capture = ? WHERE name = ?", (_CAPTURE.dump_json(capture), media.name))
            values = (media.name, number, _EVIDENCE.dump_json(frame.evidence), frame.thumbnail)
            self._db.execute("REPLACE INTO frames VALUES (?, ?, ?, ?, ?)", (*values, array("d", frame.times_s)))

    def finish(self, media: Media, stamp: str, error: str) -> None:
        with self._db:
            self._begin(media, stamp)
            self._db.execute("UPDATE files SET done = 1, error = ? WHERE name = ?", (error, media.name))

    def load(self, media: Media, with_frames: bool = True) -> FileEvidence:
        capture, error = self._db.execute("SELECT capture, error FROM files WHERE name = ?", (media.name,)).fetchone()
        frames = tuple(self.frames(media) if with_frames else ())
        return FileEvidence(media, capture and _CAPTURE.validate_json(capture), frames, error)

    def frames(self, media: Media) -> Iterator[Frame]:
        rows = self._db.execute("SELECT * FROM frames WHERE name = ? ORDER BY number", (media.name,))
        for _, number, evidence, thumbnail, times in rows:
            seen = _EVIDENCE.validate_json(evidence)
            yield Frame(None if number == _PHOTO else number, seen, thumbnail, tuple(array("d", times)))

    def has_tile(self, key: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM tiles WHERE key = ?", (key,)).fetchone())

    def tile(self, key: str) -> bytes | None:
        return next((found for (found,) in self._db.execute("SELECT found FROM tiles WHERE key = ?", (key,))), None)

    def add_tile(self, key: str, found: bytes) -> None:
        with self._db:
            self._db.execute("REPLACE INTO tiles VALUES (?, ?)", (key, found))

    def mark(self, fact: str) -> None:
        """For a later run that goes on from this one."""
        with self._db:
            self._db.execute("REPLACE INTO marks VALUES (?)", (fact,))

    def is_marked(self, fact: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM marks WHERE fact = ?", (fact,)).fetchone())

    def _begin(self, media: Media, stamp: str) -> None:
        if self._db.execute("DELETE FROM files WHERE name = ? AND stamp != ?", (media.name, stamp)).rowcount:
            self._db.execute("DELETE FROM frames WHERE name = ?", (media.name,))
        self._db.execute("INSERT OR IGNORE INTO files (name, stamp) VALUES (?, ?)", (media.name, stamp))


@contextmanager
def open_journal(results: Path | None, fresh: bool = False, path: Path | None = None) -> Iterator[Journal]:
    """Open the journal for `results`, else the one at `path`, else a temporary one. Deleting results resets it."""
    if results:
        collect_legacy_journals(results.parent)
        path = get_journal_path(results)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path or "", timeout=0)) as database:
            # Exclusive, which keeps a second run out and lets the write-ahead log work on network drives.
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = 1")
            fresh = fresh or database.execute("PRAGMA user_version").fetchone() != (_VERSION,)
            if fresh or (results and not results.exists() and database.execute("SELECT * FROM state").fetchone()[0]):
                database.executescript(_SCHEMA)
            database.executescript(
                "CREATE TABLE IF NOT EXISTS marks (fact PRIMARY KEY); UPDATE state SET delivered = 0"
            )
            yield Journal(database)
            database.executescript("UPDATE state SET delivered = 1")
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise SpoorkitError("Another run is writing to the same place. Wait for it to finish.") from error
        advice = "Check the disk" if isinstance(error, sqlite3.OperationalError) else "Delete it to start afresh"
        raise SpoorkitError(f"The record of progress, {path}, cannot be used: {error}. {advice}.") from error
