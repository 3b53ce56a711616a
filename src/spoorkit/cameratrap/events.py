"""Which files come from one camera, and which of those belong to one event."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

# A camera starts a new folder, such as DCIM/101RECNX, every few thousand files.
_CARD_FOLDER = re.compile(r"(^|/)(DCIM/\d{3}\w{5}|\d{3}(RECNX|MEDIA|EK113|_BTCF|STLTH|CUDDY))$", re.IGNORECASE)


def camera_folder(name: str) -> str:
    """The folder that stands for a file's camera; `.` for the input folder itself."""
    return _CARD_FOLDER.sub("", name.rpartition("/")[0]) or "."


def split_by_camera[T](files: Sequence[T], get_camera: Callable[[T], str]) -> dict[str, Sequence[T]]:
    """Group one directory's files by their camera's make, model and serial number; under "" if there is one camera.

    A camera's videos have none of these, so only two different cameras split a directory.
    """
    cameras: dict[str, list[T]] = defaultdict(list)
    for file in files:
        cameras[get_camera(file)].append(file)
    return dict(cameras) if len(cameras.keys() - {""}) > 1 else {"": files}


def group_events[T](files: Iterable[tuple[T, datetime | None]], gap_s: float) -> list[list[T]]:
    """Split one camera's files where the gap exceeds `gap_s`. A file with no time is an event of its own."""
    events: list[list[T]] = []
    timed, undated = [], []
    for file, time in files:
        if time is None:
            undated.append([file])
        else:
            timed.append((time.replace(tzinfo=None), file))  # one camera, one clock
    previous = None
    for time, file in sorted(timed, key=lambda pair: pair[0]):
        if previous is None or (time - previous).total_seconds() > gap_s:
            events.append([])
        events[-1].append(file)
        previous = time
    return events + undated
