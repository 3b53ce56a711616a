"""The part of a picture that a pose network looks at, and how it is fitted to an animal.

Places are complex numbers, x + iy in pixels, so that one multiplication turns and scales them. NaN is no place.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from spoorkit.media.photo import Pixels
from spoorkit.models.detector import PADDING_GREY

Places = NDArray[np.complex128]
Weights = NDArray[np.float64]
_ALIASES_FROM = 1.5


def as_places(xy: ArrayLike) -> Places:
    return np.asarray(np.asarray(xy, np.float64) @ [1, 1j], np.complex128)


def as_xy(places: Places) -> NDArray[np.float64]:
    return np.where(np.isfinite(places)[..., None], np.stack([places.real, places.imag], axis=-1), np.nan)


class Window(NamedTuple):
    middle: complex
    step: complex
    """In the picture, one pixel to the right in the window."""

    def to_picture(self, places: Places) -> Places:
        """From places in the window, counted from its middle."""
        return self.middle + self.step * places

    def from_picture(self, places: Places) -> Places:
        return (places - self.middle) / self.step

    def cut(self, pixels: Pixels, width: int, height: int) -> Pixels:
        """Grey where it leaves the picture."""
        half = complex(width - 1, height - 1) / 2
        corners = as_xy(self.to_picture(np.array([half, -half, half.conjugate(), -half.conjugate()])))
        margin, size = 2 * abs(self.step) + 2, pixels.shape[1::-1]
        left, top = np.clip(corners.min(0) - margin, 0, size).astype(int)
        right, bottom = np.clip(corners.max(0) + margin, 0, size).astype(int)
        # By a whole number, which is quick and keeps each pixel's place exact.
        shrink = math.ceil(abs(self.step) / _ALIASES_FROM)
        columns, rows = (right - left) // shrink, (bottom - top) // shrink
        if not (columns and rows):
            return np.full((height, width, 3), PADDING_GREY, np.uint8)
        part = np.ascontiguousarray(pixels[top : top + rows * shrink, left : left + columns * shrink])
        small = cv2.resize(part, (columns, rows), interpolation=cv2.INTER_AREA) if shrink > 1 else part
        step = self.step / shrink
        start = (self.middle - self.step * half - complex(left, top) - (shrink - 1) * (0.5 + 0.5j)) / shrink
        matrix = np.array([[step.real, -step.imag, start.real], [step.imag, step.real, start.imag]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(
            cv2.warpAffine(small, matrix, (width, height), flags=flags, borderValue=PADDING_GREY), np.uint8
        )


def in_mirror(places: Places, twins: ArrayLike) -> Places:
    """Left for right, about x = 0."""
    return -places[..., np.asarray(twins)].conjugate()


def fit_window(places: Places, weights: Weights, shape: Places, twins: ArrayLike, turns: bool, like: complex) -> Window:
    """The window in which `places` lie most as `shape` does. An animal that does not turn may face either way.

    Where the points are too few or too close to tell size and direction, the step is `like`.
    """
    weights = np.where(np.isfinite(places), weights + 1e-9, 0.0)
    weights, places = weights / weights.sum(), np.nan_to_num(places)
    middle = weights @ places
    spread = math.sqrt(weights @ np.abs(places - middle) ** 2)

    def fitted(usual: Places) -> tuple[float, Window]:
        centred = usual - weights @ usual
        usual_spread = math.sqrt(weights @ np.abs(centred) ** 2)
        likeness = complex(weights @ (places * centred.conjugate()))
        step = like
        if usual_spread > 0.2 * np.std(usual) and abs(likeness) > 1e-6:
            # The ratio of sizes, since least squares would shrink the window round an unusual posture.
            step = spread / usual_spread * (likeness / abs(likeness) if turns else 1)
        return likeness.real / (usual_spread + 1e-9), Window(complex(middle - step * (weights @ usual)), complex(step))

    return max(map(fitted, [shape] if turns else [shape, in_mirror(shape, twins)]), key=lambda fit: fit[0])[1]
