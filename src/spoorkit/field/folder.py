"""Notice new files in a folder, and wait until each is whole."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from spoorkit.core.errors import MediaError
from spoorkit.core.observations import Media
from spoorkit.field.outbox import Stamp
from spoorkit.formats.files import file_stamp
from spoorkit.media.discover import MEDIA_SUFFIXES, is_video, natural_order, printable, refuse_unreadable, walk
from spoorkit.media.frames import read_still
from spoorkit.media.photo import read_photo

_PHOTO_QUIET_S, _VIDEO_QUIET_S = 0.15, 5.0
_SHORTEST_PAUSE_S, _PAUSE_PER_SCAN = 0.1, 10
_RECHECK_EVERY = 20
_TAIL_BYTES = 16


@dataclass
class _Growing:
    stamp: Stamp
    since: float
    may_be_old: bool = False
    """It was there at the start. Otherwise its times are not relied on, since a file server has its own clock."""
    quiet_s: float | None = None
    """How long it must stay unchanged, once it has been tried."""


class Folder:
    """It polls, since network shares and memory cards send no notices. A large folder is polled less often."""

    def __init__(self, path: Path, taken: Callable[[str], Stamp | None], patience_s: float, trying: Path) -> None:
        """The file `trying` names what is being decoded, so that one which crashes the device is not tried again."""
        self._trying, self._crashed_on = trying, os.fsdecode(trying.read_bytes()) if trying.exists() else ""
        self.path, self._taken, self._patience_s = path, taken, patience_s
        self._done: dict[str, Stamp] = {}
        self._growing: dict[str, _Growing] = {}
        self._scans, self._next_scan = 0, 0.0
        self._vanished: list[str] = []

    @property
    def waiting(self) -> int:
        return len(self._growing)

    def scan(self, thorough: bool = False) -> bool:
        """False if it is not yet time. Finished files are checked for changes only now and then, or if `thorough`."""
        if (started := time.monotonic()) < self._next_scan and not thorough:
            return False
        self._scans += 1
        thorough = thorough or self._scans % _RECHECK_EVERY == 0
        unreadable: list[OSError] = []
        found = set(walk(self.path, MEDIA_SUFFIXES, unreadable))
        for gone in (self._done.keys() | self._growing.keys()) - found:
            if gone in self._growing:
                self._vanished.append(gone)
            self.forget(gone)
        for location in sorted(found - self._done.keys() - self._growing.keys(), key=natural_order) + (
            list(self._done) if thorough else []
        ):
            if not (stamp := file_stamp(location)):
                continue
            if stamp == (self._done.pop(location, None) or self._taken(location)):
                self._done[location] = stamp
            else:
                self._growing[location] = _Growing(stamp, time.monotonic(), self._scans == 1)
        self._next_scan = started + max(
            _SHORTEST_PAUSE_S, _PAUSE_PER_SCAN * (time.monotonic() - started) * (not thorough)
        )
        if unreadable:  # only now, so that the other folders' files are still taken
            refuse_unreadable(unreadable[0])
        return True

    def whole_files(self) -> Iterator[tuple[Media, Stamp]]:
        """Call `finish` for each that is taken. One that never becomes readable is given once patience runs out."""
        for location, file in list(self._growing.items()):
            now, stamp = time.monotonic(), file_stamp(location)
            if stamp is None:
                del self._growing[location]
                self._vanished.append(location)
            elif stamp != file.stamp:
                self._growing[location] = _Growing(stamp, now)
            elif now - file.since >= _PHOTO_QUIET_S:
                if file.quiet_s is None:
                    file.quiet_s = min(self._try(location), self._patience_s)
                if max(now - file.since, _age(location) if file.may_be_old else 0) >= file.quiet_s:
                    yield Media(self._get_name(location), location), stamp

    def pop_vanished(self) -> list[str]:
        """Return the names of the files that disappeared before they were taken, since the last call."""
        locations, self._vanished = self._vanished, []
        return list(map(self._get_name, locations))

    def _get_name(self, location: str) -> str:
        return printable(os.path.relpath(location, self.path)).replace(os.sep, "/")

    def _try(self, location: str) -> float:
        if location == self._crashed_on:
            return float("inf")
        with suppress(OSError):
            self._trying.write_bytes(os.fsencode(location))
        quiet_s = _quiet_needed(location)
        with suppress(OSError):
            self._trying.write_bytes(os.fsencode(self._crashed_on))
        return quiet_s

    def forget_all(self) -> None:
        """The outbox is asked again about each file."""
        self._done.clear()

    def finish(self, location: str, stamp: Stamp) -> None:
        self._done[location] = stamp
        del self._growing[location]

    def postpone(self, location: str, seconds: float) -> None:
        self._growing[location].since = time.monotonic() + seconds

    def forget(self, location: str) -> None:
        self._done.pop(location, None)
        self._growing.pop(location, None)


def _quiet_needed(location: str) -> float:
    """A photo shows by decoding that it is whole. A video that is cut short may still play, so it gets longer."""
    with suppress(MediaError, OSError):
        if is_video(location):
            read_still(location, 0)
            return _VIDEO_QUIET_S
        if not read_photo(location, enough=1)[1].truncated:
            with Path(location).open("rb") as file:
                file.seek(-_TAIL_BYTES, os.SEEK_END)
                # Copies over a network often reserve the file's length first, as zeros.
                return _PHOTO_QUIET_S if any(file.read()) else _VIDEO_QUIET_S
    return float("inf")


def _age(location: str) -> float:
    """By the later of its two times, since a copy may be given its source's time of change."""
    with suppress(OSError):
        status = Path(location).stat()
        return time.time() - max(status.st_mtime, status.st_ctime)
    return 0.0
