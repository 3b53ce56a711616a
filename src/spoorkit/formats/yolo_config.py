"""The description of a YOLO data set: Ultralytics' `data.yaml`, or Darknet's list of class names."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from spoorkit.core.limits import MAX_KEYPOINTS, MAX_LABELS
from spoorkit.formats.documents import read_yaml
from spoorkit.formats.files import read_lines

NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_INDEX = re.compile(r"[0-9]{1,9}")


@dataclass(frozen=True)
class YoloConfig:
    classes: Sequence[str] = ()
    keypoint_shape: tuple[int, int] | None = None
    """The number of keypoints, and of values for each: 2, or 3 with a visibility flag."""
    keypoint_names: Sequence[str] = ()
    directory: Path = Path()
    split_entries: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For `train`, `val` and `test`: directories, or text files that list images."""

    def resolve_split(self, split: str) -> set[Path]:
        """Return the directories and images of `split` that exist."""
        paths = set()
        for path in filter(None, map(self._resolve_path, self.split_entries.get(split, ()))):
            is_list = path.suffix.lower() == ".txt" and path.is_file()
            paths |= set(filter(None, map(self._resolve_path, read_lines(path)))) if is_list else {path}
        return paths

    def _resolve_path(self, entry: str) -> Path | None:
        """Entries often start on another computer, or with `../` (Roboflow), so their longest existing tail is used."""
        parts = [part for part in PurePosixPath(entry.replace("\\", "/")).parts if part.strip("/.") and ":" not in part]
        candidates = (self.directory.joinpath(*parts[start:]) for start in range(len(parts)))
        return next(filter(os.path.exists, candidates), None)


def find_yolo_config(directory: Path, parent_count: int = 2) -> YoloConfig:
    """Read the nearest description, in `directory` or up to `parent_count` levels above it."""
    for parent in (directory, *directory.parents[:parent_count]):
        for path in sorted(
            path for pattern in ("*.yaml", "*.yml") for path in parent.glob(pattern, case_sensitive=False)
        ):
            settings = read_yaml(path)
            if isinstance(settings, dict) and (config := _parse_config(settings, parent)):
                return config
        for name in NAME_LISTS:
            if (parent / name).is_file():
                return YoloConfig(read_lines(parent / name))
    return YoloConfig()


def _parse_config(settings: dict[str, Any], directory: Path) -> YoloConfig | None:
    names = settings.get("names")
    if isinstance(names, dict):
        by_index = {int(key): name for key, name in names.items() if _INDEX.fullmatch(key)}
        class_count = min(max(by_index, default=-1) + 1, MAX_LABELS)
        names = [by_index.get(index, f"class {index}") for index in range(class_count)]
    classes = _get_strings(names) if isinstance(names, list) else []
    if not classes and not {"nc", "train"} <= settings.keys():
        return None
    shape = [int(value) for value in _get_strings(settings.get("kpt_shape")) if _INDEX.fullmatch(value)]
    is_pose = len(shape) == 2 and 0 < shape[0] <= MAX_KEYPOINTS and shape[1] in (2, 3)
    keypoint_names = settings.get("kpt_names")
    if isinstance(keypoint_names, dict):  # by class
        keypoint_names = next(iter(keypoint_names.values()), None)
    root = "".join(_get_strings(settings.get("path")))
    split_entries = {
        split: [f"{root}/{entry}" for entry in _get_strings(settings.get(split)) if entry]
        for split in ("train", "val", "validation", "test")
    }
    keypoint_shape = (shape[0], shape[1]) if is_pose else None
    return YoloConfig(classes, keypoint_shape, _get_strings(keypoint_names), directory, split_entries)


def _get_strings(value: object) -> list[str]:
    """Return a string or a list of strings as a list, and anything else as an empty one."""
    values: list[Any] = value if isinstance(value, list) else [value]
    return values if all(isinstance(item, str) for item in values) else []
