"""From landmarks clicked on a footprint photo, and points on its ruler, to measurements in centimetres."""

from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np
from numpy.typing import NDArray

from spoorkit.core.errors import SpoorkitError

Point = tuple[float, float]
Points = NDArray[np.float64]
_FLAT = 0.02
_WORST_FIT = 0.05
_CLICK_ERROR = 0.001


def to_ground(ruler: Sequence[tuple[Point, Point]], landmarks: Sequence[Point]) -> tuple[Points, str]:
    """The landmarks in the ruler's plane, and what could be corrected.

    `ruler` pairs a place in the photo with its place on the ruler. Points along one edge give the scale; four
    with no three in line, such as two on each arm of an L, give the perspective too.
    """
    seen, true = (np.array([pair[side] for pair in ruler], np.float64).reshape(-1, 2) for side in (0, 1))
    if len(ruler) < 2 or any(len(np.unique(points, axis=0)) < len(ruler) for points in (seen, true)):
        raise SpoorkitError("Mark two or more different points on the ruler, each with its own reading.")
    if any(all(_spans_plane(np.array(three)) for three in combinations(four, 3)) for four in combinations(true, 4)):
        matrix, corrected = cv2.findHomography(seen, true)[0], "scale and perspective"
    elif _spans_plane(true):
        affine = np.linalg.lstsq(np.column_stack([seen, np.ones(len(seen))]), true)[0]
        matrix, corrected = np.vstack([affine.T, [0, 0, 1]]), "scale and slant"
    else:
        photo, ground = seen @ [1, 1j], true @ [1, 1j]
        turn, shift = np.linalg.lstsq(np.column_stack([photo, np.ones(len(photo))]), ground)[0]
        matrix = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag], [0, 0, 1]])
        corrected = "scale only"
    if matrix is not None and (corrected == "scale only" or _spans_plane(seen)):
        lifted = (
            np.column_stack([np.vstack([seen, np.reshape(landmarks, (-1, 2))]), np.ones(len(seen) + len(landmarks))])
            @ matrix.T
        )
        # A change of sign means that the horizon runs between the points, as when two readings are swapped.
        if (lifted[:, 2] * lifted[0, 2] > 0).all():
            placed: Points = lifted[:, :2] / lifted[:, 2:]
            if np.abs(placed[: len(seen)] - true).max() <= _WORST_FIT * np.ptp(true, axis=0).max():
                return placed[len(seen) :], corrected
    raise SpoorkitError("The ruler's points do not fit their readings. Check the readings and their order.")


def estimate_click_error(ruler: Sequence[tuple[Point, Point]], landmarks: Sequence[Point]) -> float:
    """Return the relative error of the landmarks' lengths if each ruler point is clicked `_CLICK_ERROR` off.

    Coordinates are in photo heights. Four points on an L amplify a slip about eight times as much as two do.
    """

    def compute_size(points: Sequence[tuple[Point, Point]]) -> float:
        return float(to_ground(points, landmarks)[0].var(axis=0).sum() ** 0.5)

    if len(landmarks) < 2 or not (size := compute_size(ruler)):
        return 0.0
    changes = []
    for index, ((x, y), reading) in enumerate(ruler):
        for moved in ((x + _CLICK_ERROR, y), (x, y + _CLICK_ERROR)):
            changes.append(compute_size([*ruler[:index], (moved, reading), *ruler[index + 1 :]]) / size - 1)
    return float(np.linalg.norm(changes))


def measure(points: Points) -> dict[str, float]:
    """Each distance between two landmarks, the angle at each between its neighbours, and the area they span."""
    found = {
        f"length_{one + 1}_to_{other + 1}": float(np.linalg.norm(points[one] - points[other]))
        for one, other in combinations(range(len(points)), 2)
    }
    plane = points @ [1, 1j]
    turns = np.angle((np.roll(plane, 1) - plane) * np.conj(np.roll(plane, -1) - plane), deg=True)
    found |= {f"angle_at_{number}": abs(float(turn)) for number, turn in enumerate(turns, 1)}
    return found | {"area": cv2.contourArea(cv2.convexHull(points.astype(np.float32)))}


def _spans_plane(points: Points) -> bool:
    long, short = np.linalg.svd(points - points.mean(0), compute_uv=False)
    return bool(short > _FLAT * long)
