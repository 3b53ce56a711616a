"""Boxes, as fractions of the upright image."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Box(NamedTuple):
    """The top-left corner and the size."""

    x: float
    y: float
    width: float
    height: float

    @property
    def area(self) -> float:
        return self.width * self.height

    @classmethod
    def from_columns(cls, values: Mapping[str, float]) -> Box:
        return cls(x=values["x"], y=values["y"], width=values["width"], height=values["height"])

    def to_columns(self) -> dict[str, float]:
        """Return the values by their column names in tables, which do not follow the names of the fields."""
        return {"x": self.x, "y": self.y, "width": self.width, "height": self.height}

    def clipped(self) -> Box:
        """The part that lies in the image."""
        left, top, right, bottom = (
            min(max(edge, 0.0), 1.0) for edge in (self.x, self.y, self.x + self.width, self.y + self.height)
        )
        return Box(left, top, max(0.0, right - left), max(0.0, bottom - top))


WHOLE_IMAGE = Box(0.0, 0.0, 1.0, 1.0)
BOX_COLUMNS = tuple(WHOLE_IMAGE.to_columns())


def iou(box: ArrayLike, others: ArrayLike) -> NDArray[np.float64]:
    """Intersection over union of one (x, y, width, height) box with each of `others`."""
    one, many = np.asarray(box, np.float64), np.asarray(others, np.float64).reshape(-1, 4)
    sides = np.minimum(one[:2] + one[2:], many[:, :2] + many[:, 2:]) - np.maximum(one[:2], many[:, :2])
    shared = sides.clip(min=0).prod(axis=1)
    overlap: NDArray[np.float64] = shared / (one[2:].prod() + many[:, 2:].prod(axis=1) - shared).clip(min=1e-12)
    return overlap
