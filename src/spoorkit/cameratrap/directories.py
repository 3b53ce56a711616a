"""Which directories hold one camera's files, where its photos have been sorted into a directory for each species."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple, Protocol

from spoorkit.cameratrap.events import camera_folder
from spoorkit.core.observations import Capture, Kind, kind_of_name
from spoorkit.formats.cells import name_key

_OTHER_CLASS_NAMES = {"unknown", "unid", "unidentified", "noid", "no id", "other", "false trigger", "team", "setup"}
_FRAME_NUMBER = re.compile(r"\D*(\d+)\.\w+")


class _Named(Protocol):
    @property
    def name(self) -> str: ...


class _File(NamedTuple):
    name: str
    captured_at: datetime | None
    serial_number: str


def group_by_camera_directory[T: _Named](
    files: Iterable[T], get_capture: Callable[[T], Capture | None], taxon_names: Iterable[str] = ()
) -> dict[str, list[T]]:
    """Group `files` by camera directory. In a Station/Species layout, as camtrapR uses, that is the station."""
    directories: dict[str, list[T]] = defaultdict(list)
    for file in files:
        directories[camera_folder(file.name)].append(file)
    siblings = defaultdict(list)
    for directory in directories:
        if parent := directory.rpartition("/")[0]:
            siblings[parent].append(directory)
    if not siblings:
        return directories
    class_names = {word for name in map(name_key, taxon_names) if name for word in (name, name.split()[-1])}

    def describe(file: T) -> _File:
        capture = get_capture(file) or Capture(0, 0)
        time = capture.captured_at and capture.captured_at.replace(tzinfo=None)
        return _File(file.name.rpartition("/")[2], time, capture.serial_number)

    stations = {
        parent
        for parent, children in siblings.items()
        if _is_one_camera(parent, {child: list(map(describe, directories[child])) for child in children}, class_names)
    }
    # A station that saw one species gives no evidence itself, but has a directory name that other stations have.
    species = {child.rpartition("/")[2] for parent in stations for child in siblings[parent]}
    stations |= {
        parent
        for parent, children in siblings.items()
        if len(children) == 1 and children[0].rpartition("/")[2] in species
    }
    grouped: dict[str, list[T]] = defaultdict(list)
    for directory, directory_files in directories.items():
        parent = directory.rpartition("/")[0]
        grouped[parent if parent in stations else directory] += directory_files
    return grouped


def _is_one_camera(parent: str, children: dict[str, list[_File]], class_names: set[str]) -> bool:
    files = [file for child_files in children.values() for file in child_files]
    serial_numbers = {file.serial_number for file in files} - {""}
    if len(serial_numbers) > 1:
        return False
    # camtrapR renames photos to Station__Date__Time(n).JPG, or Station__Camera__Date__Time(n).JPG.
    renamed = re.compile(rf"(.*__)?{re.escape(parent.rpartition('/')[2])}__\d{{4}}-\d\d-\d\d__")
    if all(renamed.match(file.name) for file in files):
        return True
    names = [name_key(child.rpartition("/")[2]) for child in children]
    is_class = [name in class_names | _OTHER_CLASS_NAMES or kind_of_name(name) is not Kind.ANIMAL for name in names]
    # One camera gives a name to one photo, which may be copied to two species.
    has_unique_names = len({file.name for file in files}) == len({(file.name, file.captured_at) for file in files})
    if (all(is_class) and len(children) > 1) or (has_unique_names and 2 * sum(is_class) > len(names) > 1):
        return True
    return has_unique_names and _are_interleaved(children.values()) and (bool(serial_numbers) or _share_counter(files))


def _are_interleaved(directories: Iterable[Sequence[_File]]) -> bool:
    """Whether two of the directories overlap in time, which a camera that was moved between them cannot cause."""
    times = ([file.captured_at for file in files if file.captured_at] for files in directories)
    spans = sorted((min(values), max(values)) for values in times if values)
    return any(later[0] < earlier[1] for earlier, later in pairwise(spans))


def _share_counter(files: Sequence[_File]) -> bool:
    """Whether the numbers in the file names rise with time across all of the directories."""
    numbered = [
        (int(match[1]), file.captured_at)
        for file in files
        if (match := _FRAME_NUMBER.fullmatch(file.name)) and file.captured_at
    ]
    # Time-lapse cameras that were started together have the same numbers at the same times.
    return len(dict(numbered)) == len(files) and all(
        first[1] <= second[1] for first, second in pairwise(sorted(numbered))
    )
