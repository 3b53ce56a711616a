"""Scratch files and directories. Each name identifies its process, so a later run deletes those of a killed one."""

import os
import re
import secrets
import shutil
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from tempfile import gettempdir

from spoorkit.core.clock import DAY_S

# The second alternative matches the scratch files of releases up to 0.3.0, which name no process.
_SCRATCH_NAME = re.compile(r"\.spoorkit-(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,10})-[0-9a-f]{8}(\..*)?|\.[0-9a-f]{12}\.\w+")
_MAX_AGE_S = 7 * DAY_S
"""For scratch paths whose process cannot be checked, such as another machine's on a network drive."""


def make_scratch_path(directory: Path, suffix: str = "") -> Path:
    """Return an unused hidden path in `directory`. Nothing is created."""
    _remove_stale_scratch_once(directory)
    return directory / f".spoorkit-{_get_host_id()}-{os.getpid()}-{secrets.token_hex(4)}{suffix}"


def is_scratch_name(name: str) -> bool:
    return bool(_SCRATCH_NAME.fullmatch(name))


@contextmanager
def open_scratch_directory(parent: Path | None = None, private: bool = False) -> Iterator[Path]:
    """Yield an empty directory, and delete it on exit.

    In `parent`, unless `private`, it has default permissions, so its content can be renamed into position. `tempfile`
    would give it an owner-only ACL on Windows, which renamed files keep. The default is the system's temporary
    directory, where it is always private.
    """
    directory = make_scratch_path(parent or Path(gettempdir()))
    directory.mkdir(0o700 if private or not parent else 0o777, parents=True)
    try:
        yield directory
    finally:
        remove_path(directory)


def remove_stale_scratch(directory: Path) -> None:
    """Delete the scratch paths in `directory` whose process has ended."""
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            with suppress(OSError):
                if (match := _SCRATCH_NAME.fullmatch(entry.name)) and _is_stale(entry, match):
                    remove_path(Path(entry.path))


def remove_path(path: Path) -> None:
    """Delete a file or directory tree, ignoring errors: Windows refuses while a virus scanner has a file open."""
    with suppress(OSError):
        if path.is_dir(follow_symlinks=False):
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


_remove_stale_scratch_once = lru_cache(4096)(remove_stale_scratch)


def _is_stale(entry: os.DirEntry[str], match: re.Match[str]) -> bool:
    status = entry.stat(follow_symlinks=False)
    if match["host"] != _get_host_id():
        return time.time() - max(status.st_mtime, status.st_ctime) > _MAX_AGE_S
    import psutil  # slow to import, and seldom needed

    return not psutil.pid_exists(int(match["pid"]))


@cache
def _get_host_id() -> str:
    """Identify the scope in which process ids are unique. Containers can share a host name but not a PID namespace."""
    namespace = ""
    with suppress(OSError):
        namespace = str(Path("/proc/self/ns/pid").readlink())
    return f"{zlib.crc32(os.fsencode(socket.gethostname() + namespace)):08x}"
