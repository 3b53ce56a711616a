"""The known animals: an SQLite file beside a pack, outside its hash."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spoorkit.core.errors import SpoorkitError

FORMAT_VERSION = 1
Vectors = NDArray[np.float32]
# Pictures have a table of their own, so that reading every vector does not page through them.
_SCHEMA = f"""
CREATE TABLE embedder (digest TEXT NOT NULL);
CREATE TABLE sightings (
    key TEXT PRIMARY KEY, individual TEXT NOT NULL, species TEXT NOT NULL, part TEXT NOT NULL,
    trained INTEGER NOT NULL, vector BLOB NOT NULL);
CREATE TABLE pictures (key TEXT PRIMARY KEY, keypoints BLOB NOT NULL, picture BLOB NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
"""


@dataclass(slots=True)
class Sighting:
    """One photo or print."""

    key: str
    """A digest of its content."""
    vector: Vectors
    individual: str = ""
    species: str = ""
    part: str = ""
    """Which foot, where that is known. Only like parts are compared."""
    keypoints: bytes = b""
    picture: bytes = b""


class Gallery:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._db = database

    def sightings(self) -> list[Sighting]:
        """Without their keypoints and pictures."""
        rows = self._db.execute("SELECT key, vector, individual, species, part FROM sightings ORDER BY rowid")
        return [Sighting(key, np.frombuffer(vector, "<f4"), *names) for key, vector, *names in rows]

    def keypoints(self, key: str) -> bytes:
        return self._blob("SELECT keypoints FROM pictures WHERE key = ?", key)

    def picture(self, key: str) -> bytes:
        return self._blob("SELECT picture FROM pictures WHERE key = ?", key)

    def names(self) -> dict[str, str]:
        """The individual of each key."""
        return dict(self._db.execute("SELECT key, individual FROM sightings"))

    def add(self, sightings: Iterable[Sighting], trained: bool = False) -> None:
        """All of them or none. One that is there already takes the new names."""
        with self._db:
            for one in sightings:
                values = one.key, one.individual, one.species, one.part, trained, one.vector.astype("<f4").tobytes()
                self._db.execute("REPLACE INTO sightings VALUES (?, ?, ?, ?, ?, ?)", values)
                if one.picture or one.keypoints:
                    self._db.execute("REPLACE INTO pictures VALUES (?, ?, ?)", (one.key, one.keypoints, one.picture))

    def remove(self, keys: Sequence[str]) -> None:
        with self._db:
            for table in ("pictures", "sightings"):
                self._db.executemany(f"DELETE FROM {table} WHERE key = ?", [(key,) for key in keys])

    def copy_sightings(self, keys: Iterable[str], target: Gallery) -> None:
        """Copy the rows for `keys` to `target`, in one transaction. Those that it has already stay as they are."""
        with target._db:
            for key in keys:
                for table in ("sightings", "pictures"):
                    if row := self._db.execute(f"SELECT * FROM {table} WHERE key = ?", (key,)).fetchone():
                        target._db.execute(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})", row)

    def _blob(self, query: str, key: str) -> bytes:
        return next((bytes(blob) for (blob,) in self._db.execute(query, (key,))), b"")


@contextmanager
def open_gallery(path: Path, embedder: str, create: bool = False) -> Iterator[Gallery]:
    """`embedder` is the digest of the model that makes the vectors; those of two models cannot be compared."""
    if not create and not path.is_file():
        raise SpoorkitError(f"The pack has lost its gallery, {path}. Copy the whole pack again, or enrol its animals.")
    with _connected(path) as database:
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if version == 0 and create:
            database.executescript(f"BEGIN; {_SCHEMA}")
            database.execute("INSERT INTO embedder VALUES (?)", (embedder,))
            database.commit()
        elif version > FORMAT_VERSION:
            raise SpoorkitError(f"This gallery has format {version}, from a newer spoorkit. Upgrade spoorkit.")
        if database.execute("SELECT digest FROM embedder").fetchall() != [(embedder,)]:
            raise SpoorkitError(f"{path} was made with another pack. Enrol its photos in this one.")
        yield Gallery(database)


def count_enrolled(path: Path) -> int:
    """How many sightings were added after training. 0 where there is no gallery."""
    if not path.exists():
        return 0
    with _connected(path) as database:
        return int(database.execute("SELECT count(*) FROM sightings WHERE NOT trained").fetchone()[0])


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, timeout=60, check_same_thread=False)) as database:
            database.execute("PRAGMA trusted_schema = OFF")
            yield database
    except sqlite3.DatabaseError as error:
        raise SpoorkitError(f"The gallery {path} cannot be used: {error}.") from error
