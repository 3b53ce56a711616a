"""Boxes that recur in one spot of a camera's view: usually a rock or a stump, sometimes a resting animal."""

from collections.abc import Sequence

import numpy as np

from spoorkit.core.boxes import Box, iou

# MegaDetector's defaults for the same check.
_MIN_FILES = 20
_MIN_IOU = 0.9
_MAX_AREA = 0.2


def repeated_boxes(boxes_by_file: Sequence[Sequence[Box]]) -> set[Box]:
    small = sorted((box, file) for file, boxes in enumerate(boxes_by_file) for box in boxes if box.area <= _MAX_AREA)
    if len(small) < _MIN_FILES:
        return set()
    boxes, files = np.array([box for box, _ in small]), np.array([file for _, file in small])
    # Boxes that overlap this much have nearly the same left edge, so only that stretch is searched.
    reach = boxes[:, 2] * (1 / _MIN_IOU - 1)
    starts = np.searchsorted(boxes[:, 0], boxes[:, 0] - reach, "left")
    ends = np.searchsorted(boxes[:, 0], boxes[:, 0] + reach, "right")
    repeated = np.zeros(len(boxes), bool)
    for index in np.flatnonzero(ends - starts >= _MIN_FILES):
        if not repeated[index]:
            alike = starts[index] + np.flatnonzero(iou(boxes[index], boxes[starts[index] : ends[index]]) >= _MIN_IOU)
            if len(np.unique(files[alike])) >= _MIN_FILES:
                repeated[alike] = True
    return {small[index][0] for index in np.flatnonzero(repeated)}
