"""Keypoint labels as labelling tools save them, one module for each format. Each gives them unchecked."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Marked(NamedTuple):
    """What a label file says about one image."""

    source: Path
    names: Sequence[str]
    """Where the image may be, the likeliest first. One with no suffix stands for any kind of photo."""
    points: tuple[str, ...]
    xy: NDArray[np.float64]
    """By animal, point and axis, in pixels. NaN where a point was not placed."""
    size: tuple[float, float] | None = None
    """The width and height that the places refer to, if the file says: (1, 1) for fractions."""
    bones: Sequence[tuple[str, str]] = ()
    exclusion: str = ""
    """Why the image cannot be used, because one of its labels is invalid."""
