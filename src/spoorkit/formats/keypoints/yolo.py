"""Ultralytics' pose labels: on each line a class, a box and keypoints, as fractions of the image."""

from pathlib import Path

import numpy as np

from spoorkit.formats.boxes.yolo import read_label_lines
from spoorkit.formats.cells import parse_number, tidy
from spoorkit.formats.keypoints import Marked
from spoorkit.formats.yolo_config import YoloConfig

_BOX_VALUE_COUNT = 5


def read_yolo_keypoints(path: Path, config: YoloConfig) -> list[Marked]:
    """Return nothing unless `data.yaml` has `kpt_shape`. Without `kpt_names`, the points are numbered from 1."""
    if not config.keypoint_shape or not (lines := read_label_lines(path)):
        return []
    point_count, value_count = config.keypoint_shape
    names = tuple(map(tidy, config.keypoint_names))
    if len(names) != point_count or len(set(names)) < point_count:
        names = tuple(f"point{number}" for number in range(1, point_count + 1))
    try:
        rows = [[parse_number(value) for value in line.split()[_BOX_VALUE_COUNT:]] for line in lines]
        values = np.array(rows).reshape(len(rows), point_count, value_count)
    except ValueError:
        exclusion = "Pictures with a line that does not match kpt_shape, left out"
        return [Marked(path, [path.stem], names, np.empty((0, point_count, 2)), exclusion=exclusion)]
    xy = values[..., :2]
    is_placed = values[..., 2] > 0 if value_count == 3 else (xy >= 0).all(2) & xy.any(2)
    return [Marked(path, [path.stem], names, np.where(is_placed[..., None], xy, np.nan), (1, 1))]
