"""Varied views of ground seen from above, where no way is up."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from spoorkit.media.photo import Pixels
from spoorkit.media.raster import GREY
from spoorkit.models.objects import Matrix

_ZOOM = 0.28
"""In log scale, either way. It covers a drone's uneven height, and animals of different sizes."""


class View(NamedTuple):
    pixels: Pixels
    matrix: Matrix
    """From the block's pixels to the view's: 2 x 3."""

    def moved(self, points: Matrix) -> Matrix:
        return np.asarray(points @ self.matrix[:, :2].T + self.matrix[:, 2])


def view_of(
    block: Pixels, middle: Matrix, side: int, random: np.random.Generator, slanted: float, zoom: float = 1.0
) -> View:
    """Mirrored, zoomed, relit and turned: by any angle with the chance `slanted`, or else by quarters."""
    angle = random.uniform(0, 2 * math.pi) if random.random() < slanted else random.integers(4) * math.pi / 2
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    stretch = np.exp(random.uniform(-_ZOOM, _ZOOM) + random.uniform(-0.06, 0.06, 2)) * [random.choice((-1, 1)), 1]
    linear = turn * stretch * zoom
    matrix = np.column_stack([linear, side / 2 - linear @ middle])
    # OpenCV counts from the middle of the first pixel, and labels from its corner.
    shifted = matrix + np.column_stack([np.zeros((2, 2)), linear.sum(1) / 2 - 0.5])
    pixels = np.asarray(cv2.warpAffine(block, shifted, (side, side), borderValue=(GREY, GREY, GREY, 0)), np.uint8)
    pixels[..., :3] = _relit(pixels[..., :3], random)
    return View(pixels, matrix)


def estranged(view: View, random: np.random.Generator) -> View:
    """In colours that the training images lack, to stand for the roofs, rocks and crops of other places."""
    values = view.pixels.astype(np.float32)
    mixing = np.eye(3)[random.permutation(3)] + random.normal(0, 0.25, (3, 3))
    values = (values - values.mean((0, 1))) @ mixing * random.choice((-1.2, 1, 1.5)) + random.uniform(60, 190, 3)
    return view._replace(pixels=values.clip(0, 255).astype(np.uint8))


def _relit(pixels: Pixels, random: np.random.Generator) -> Pixels:
    values = (pixels.astype(np.float32) / 255) ** np.float32(math.exp(random.uniform(-0.35, 0.35)))
    grey, mean = values @ np.full((3, 1), 1 / 3, np.float32), values.mean()
    values = grey + (values - grey) * random.uniform(0.3, 1.4)
    tint = np.exp(random.uniform(-0.2, 0.2) + random.uniform(-0.05, 0.05, 3)).astype(np.float32)
    values = (mean + (values - mean) * math.exp(random.uniform(-0.4, 0.35))) * tint
    if random.random() < 0.25:
        values = np.asarray(cv2.GaussianBlur(values, (0, 0), random.uniform(0.4, 1.0)))
    if random.random() < 0.25:
        values = values + random.standard_normal(grey.shape, np.float32) * random.uniform(0, 0.02)
    return np.asarray((values * 255).clip(0, 255), np.uint8)
