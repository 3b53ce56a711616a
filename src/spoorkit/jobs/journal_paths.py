"""Where journals are stored. They hold GPS tags and thumbnails, so they are in the user's cache, not beside results."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from spoorkit.formats.history import resolve_location
from spoorkit.models.home import cache_folder, key_of

_LEGACY_SUFFIX = ".spoorkit"
_SQLITE_HEADER = b"SQLite format 3\x00"


def get_journal_path(results: Path) -> Path:
    return cache_folder("journals") / f"{key_of(os.path.normcase(resolve_location(results)))}.sqlite"


def collect_legacy_journals(directory: Path) -> None:
    """Move the `.NAME.spoorkit` journals that releases up to 0.3.0 left in `directory` into the cache."""
    for legacy in list(directory.glob(f".?*{_LEGACY_SUFFIX}")):
        with suppress(OSError):  # another user's, or a read-only directory
            with legacy.open("rb") as file:
                if file.read(len(_SQLITE_HEADER)) not in (_SQLITE_HEADER, b""):
                    continue
            target = get_journal_path(directory / legacy.name[1:].removesuffix(_LEGACY_SUFFIX))
            is_superseded = target.exists()
            for suffix in ("-wal", "-shm", "-journal", ""):
                if (source := Path(f"{legacy}{suffix}")).exists():
                    source.unlink() if is_superseded else shutil.move(source, f"{target}{suffix}")
