"""Match stripes, spots and scars point by point, with RootSIFT and a geometric check, as HotSpotter does."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from spoorkit.media.photo import Pixels, fitted

_SIDE, _MOST = 400, 400
_STORED = np.dtype([("place", "<f2", 2), ("descriptor", "u1", 128)])
_RATIO = 0.8
# Loose, since a flank bends.
_TOLERANCE_PX = 0.04 * _SIDE
_BY_CHANCE = 4


class Keypoints(NamedTuple):
    places: NDArray[np.float32]
    descriptors: NDArray[np.float32]

    @classmethod
    def parse(cls, stored: bytes) -> Keypoints:
        points = np.frombuffer(stored, _STORED, len(stored) // _STORED.itemsize)
        return cls(points["place"].astype(np.float32), points["descriptor"] * np.float32(1 / 512))


def find_keypoints(pixels: Pixels) -> bytes:
    grey = cv2.createCLAHE(2.0, (4, 4)).apply(cv2.cvtColor(fitted(pixels, _SIDE), cv2.COLOR_RGB2GRAY))
    points, descriptors = cv2.SIFT.create(_MOST).detectAndCompute(grey, None)
    stored = np.zeros(len(points), _STORED)
    if points:
        stored["place"] = [point.pt for point in points]
        stored["descriptor"] = (
            (512 * np.sqrt(descriptors / descriptors.sum(1, keepdims=True).clip(1))).round().clip(0, 255)
        )
    return stored.tobytes()


def agreement(one: Keypoints, other: Keypoints) -> float:
    """Grows with the number of matching points that one turn, shift and scaling explains; 0 for chance."""
    if min(len(one.places), len(other.places)) <= _BY_CHANCE:
        return 0.0
    closeness = one.descriptors @ other.descriptors.T
    rows, nearest = np.arange(len(closeness)), closeness.argmax(1)
    best = closeness[rows, nearest]
    closeness[rows, nearest] = -1
    clear = np.flatnonzero(1 - best < _RATIO**2 * (1 - closeness.max(1)))
    clear = clear[np.unique(nearest[clear], return_index=True)[1]]  # many points on one fit any geometry
    if len(clear) <= _BY_CHANCE:
        return 0.0
    _, inliers = cv2.estimateAffinePartial2D(
        one.places[clear],
        other.places[nearest[clear]],
        ransacReprojThreshold=_TOLERANCE_PX,
        maxIters=300,
        refineIters=0,
    )
    return math.log1p(max(0, int(inliers.sum()) - _BY_CHANCE))
