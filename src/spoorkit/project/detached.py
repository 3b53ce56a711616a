"""Read a project whose disk is full or read-only, through a temporary copy of its database on another disk.

SQLite cannot read a WAL database without writing beside it, and an older format must be migrated first.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir

from sqlalchemy import Connection

from spoorkit.core.errors import SpoorkitError
from spoorkit.formats.files import file_stamp
from spoorkit.formats.scratch import open_scratch_directory
from spoorkit.project.store import CONFIG, SQLITE, Project

_DATABASE_FILES = (SQLITE, f"{SQLITE}-wal")
_RESERVED_BYTES = 50_000_000
_MAX_COPY_ATTEMPTS = 5


class DetachedProject(Project):
    """Has the media and basemaps of `directory`, with the database, lock and scratch space of `copy`."""

    def __init__(self, directory: Path, copy: Project) -> None:
        super().__init__(directory, copy.storage)
        self.engine, self._copy = copy.engine, copy

    def scratch(self) -> AbstractContextManager[Path]:
        return self._copy.scratch()

    def log(self, who: str, action: str, detail: str = "") -> None:
        """Add to the audit log of the real database, if that can be written."""
        if self.storage.database:
            self._copy.log(who, action, detail)
            return
        with suppress(SpoorkitError, OSError), Project(self.folder, self.storage) as original:
            original.log(who, action, detail)

    def _transaction(self) -> AbstractContextManager[Connection]:  # type: ignore[override]
        return self._copy._transaction()


@contextmanager
def open_project_for_output(directory: str | Path, out: Path) -> Iterator[Project]:
    """Open a project in order to export or back it up to `out`, even if its own disk cannot be written."""
    directory = Path(directory)
    scratch_parent = _choose_scratch_parent(directory, out) if (directory / CONFIG).is_file() else None
    if scratch_parent is None:
        with Project.open(directory) as project:
            yield project
        return
    with open_scratch_directory(scratch_parent, private=True) as scratch:
        _copy_database_files(directory, scratch)
        with DetachedProject(directory, Project.open(scratch)) as project:
            yield project


def _choose_scratch_parent(directory: Path, out: Path) -> Path | None:
    """Return None if the project's own disk is usable, or if no other one is."""
    paths = [path for name in _DATABASE_FILES if (path := directory / name).exists()]
    # The copy, a migration's log, and the backup's own copy.
    required_bytes = 3 * sum(path.stat().st_size for path in paths) + _RESERVED_BYTES

    def is_usable(candidate: Path) -> bool:
        return os.access(candidate, os.W_OK) and shutil.disk_usage(candidate).free > required_bytes

    if is_usable(directory) and all(os.access(path, os.W_OK) for path in paths):
        return None
    out_directory = next(parent for parent in out.absolute().parents if parent.exists())
    return next(filter(is_usable, (Path(gettempdir()), out_directory)), None)


def _copy_database_files(source: Path, target: Path) -> None:
    """Copy the database with its write-ahead log, and retry if a writer changed either meanwhile."""

    def read_stamps() -> dict[str, tuple[int, int] | None]:
        return {name: file_stamp(str(source / name)) for name in (CONFIG, *_DATABASE_FILES)}

    for _ in range(_MAX_COPY_ATTEMPTS):
        stamps = read_stamps()
        for name in stamps:
            (target / name).unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                shutil.copyfile(source / name, target / name)
        if stamps == read_stamps():
            return
    raise SpoorkitError(f"{source} is being written to, and its disk is nearly full. Stop the hub, and try again.")
