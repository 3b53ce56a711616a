"""Small pictures of single finds, for a person to check."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from spoorkit.media.photo import Pixels, jpeg

CROP_SIDE = 128
_MARK = (255, 214, 10)


def crop_with_mark(around: Callable[[float, float, float], Pixels], box: Sequence[float], object_px: float) -> bytes:
    """`box` is a centre and size. The mark stands a little off the object, which would otherwise be hidden by it."""
    x, y, width, height = box
    reach = 1.5 * max(width, height, object_px)
    pixels = np.array(around(x, y, reach))
    middle, scale = len(pixels) // 2, len(pixels) / 2 / reach
    if width:
        across, down = (round(side * scale / 2) + 3 for side in (width, height))
        cv2.rectangle(pixels, (middle - across, middle - down), (middle + across, middle + down), _MARK)
    else:
        cv2.circle(pixels, (middle, middle), round(0.7 * object_px * scale), _MARK, lineType=cv2.LINE_AA)
    return jpeg(pixels, len(pixels), 75)
