"""Least-recently-used eviction for cache directories."""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from spoorkit.core.clock import DAY_S
from spoorkit.formats.scratch import is_scratch_name, remove_path, remove_stale_scratch

_MIN_IDLE_S = 2 * DAY_S
"""A more recently used entry may be in use, since `relatime` updates access times only daily."""
_BLOCK_BYTES = 4096
_PRUNED_MARKER = ".pruned"


class CachePolicy(NamedTuple):
    max_bytes: float
    max_idle_days: float = float("inf")


@dataclass
class _Entry:
    paths: list[Path] = field(default_factory=list)
    size_bytes: int = 0
    used_at: float = 0.0


def prune_cache(directory: Path, policy: CachePolicy) -> None:
    """Evict entries until `directory` satisfies `policy`. It does nothing if it ran in the last day.

    An entry is a child of `directory`, together with the siblings that differ only in suffix, such as its lock file.
    """
    marker, now = directory / _PRUNED_MARKER, time.time()
    with suppress(OSError):  # a missing or read-only cache needs no eviction
        if marker.exists() and 0 <= now - marker.stat().st_mtime < DAY_S:
            return
        marker.touch()
        remove_stale_scratch(directory)
        entries = sorted(_list_entries(directory), key=lambda entry: entry.used_at)
        total_bytes = sum(entry.size_bytes for entry in entries)
        for entry in entries:
            idle_s = now - entry.used_at
            if idle_s > policy.max_idle_days * DAY_S or (total_bytes > policy.max_bytes and idle_s > _MIN_IDLE_S):
                total_bytes -= entry.size_bytes
                for path in entry.paths:
                    remove_path(path)


def _list_entries(directory: Path) -> list[_Entry]:
    entries: dict[str, _Entry] = defaultdict(_Entry)
    for child in directory.iterdir():
        if child.name == _PRUNED_MARKER or is_scratch_name(child.name):
            continue
        entry = entries[child.name.partition(".")[0]]
        entry.paths.append(child)
        for path in (child, *child.rglob("*")):
            with suppress(FileNotFoundError):
                status = path.lstat()
                entry.size_bytes += max(status.st_size, _BLOCK_BYTES)
                # This scan itself updates the access time of directories.
                entry.used_at = max(entry.used_at, status.st_mtime, 0 if path.is_dir() else status.st_atime)
    return list(entries.values())
