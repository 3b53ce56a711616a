"""Reduce the shapes that labelling tools draw to the axis-aligned boxes that enclose them."""

import math
from collections.abc import Sequence

from spoorkit.formats.boxes import Corners


def enclose_points(label: str, coordinates: Sequence[float]) -> Corners:
    """`coordinates` alternate x and y. Raises ValueError if they are empty, unpaired or not finite."""
    if len(coordinates) % 2 or not all(map(math.isfinite, coordinates)):
        raise ValueError("the coordinates must be pairs of finite numbers.")
    xs, ys = coordinates[::2], coordinates[1::2]
    return Corners(label, min(xs), min(ys), max(xs), max(ys))


def rotate_box(box: Corners, degrees: float, pivot: tuple[float, float] | None = None) -> Corners:
    """Enclose `box` after a clockwise rotation about `pivot`, which is its centre by default. Units are pixels."""
    if not degrees:
        return box
    pivot_x, pivot_y = pivot or ((box.left + box.right) / 2, (box.top + box.bottom) / 2)
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    coordinates = []
    for x in (box.left - pivot_x, box.right - pivot_x):
        for y in (box.top - pivot_y, box.bottom - pivot_y):
            coordinates += [pivot_x + x * cosine - y * sine, pivot_y + x * sine + y * cosine]
    return enclose_points(box.label, coordinates)
