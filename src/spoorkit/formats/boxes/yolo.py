"""YOLO: a text file for each image, with a box, polygon, oriented box or pose on each line."""

import math
import re
from pathlib import Path

from spoorkit.formats.boxes import UNDECLARED, Corners, Labelled
from spoorkit.formats.boxes.geometry import enclose_points
from spoorkit.formats.cells import parse_number
from spoorkit.formats.files import read_lines
from spoorkit.formats.yolo_config import NAME_LISTS, YoloConfig

# NumPy's savetxt writes class 1 as 1.000000e+00.
_STARTS_A_BOX = re.compile(r"\d++(\.\d++(e\+\d\d)?)?[\s,;]++[-.\d]")


def read_label_lines(path: Path) -> list[str] | None:
    """Return None for a text file of another kind, such as a read-me."""
    lines = [line for line in read_lines(path) if not line.startswith("#")]
    return None if path.name.lower() in NAME_LISTS or (lines and not any(map(_STARTS_A_BOX.match, lines))) else lines


def read_yolo(path: Path, config: YoloConfig) -> list[Labelled]:
    if (lines := read_label_lines(path)) is None:
        return []
    record = Labelled(path, [path.stem], [], (1, 1), config.classes, problems=[])
    for line in lines:
        try:
            class_index, *values = map(parse_number, line.split())
            record.boxes.append(_convert_values(_get_label(class_index, config), values, config))
        except ValueError as error:
            record.report_invalid(f"'{line[:40]}' is not a YOLO box", error)
    return [record]


def _get_label(class_index: float, config: YoloConfig) -> str:
    if not class_index.is_integer():
        raise ValueError("its class must be a whole number.")
    if 0 <= class_index < len(config.classes):
        return config.classes[int(class_index)]
    return f"{UNDECLARED if config.classes else 'class '}{class_index:g}"


def _convert_values(label: str, values: list[float], config: YoloConfig) -> Corners:
    """`values` follow the class. A last value that has no pair is a prediction's confidence, or a track's ID."""
    if len(values) < 4:
        raise ValueError("it needs a class number, a centre and a size.")
    if not _is_pose(values, config):
        if len(values) % 2 and not (0 <= (last := values.pop()) <= 1 or last.is_integer()):
            raise ValueError(f"{last:g} is neither a confidence nor a track ID. Write oriented boxes as four corners.")
        if len(values) > 4:
            return enclose_points(label, values)
    x, y, width, height = values[:4]
    return Corners(label, x - width / 2, y - height / 2, x + width / 2, y + height / 2)


def _is_pose(values: list[float], config: YoloConfig) -> bool:
    """A pose is a box and keypoints. Without `kpt_shape`, only their visibility flags tell it from a polygon."""
    if config.keypoint_shape:
        return len(values) - 4 - math.prod(config.keypoint_shape) in (0, 1)
    flags = set(values[6::3])
    return len(values) % 3 == 1 and flags <= {0, 1, 2} and (2 in flags or len(values) % 2 == 1 or not any(values[4:]))
