"""One animal's named points over time."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True, eq=False)
class Poses:
    points: tuple[str, ...]
    frames: NDArray[np.int64]
    """Each row's frame number, rising. Frames may be left out, so a row's number is not its time."""
    xy: NDArray[np.float64]
    """By row, point and axis, in pixels with y pointing down. NaN where a point was not found."""
    confidence: NDArray[np.float64]
    """By row and point, on the scale of the tool that made it. NaN where it gave none."""
    frame_rate: float | None = None
    """Frame numbers a second, where the source says."""
    individual: str = ""
    """The source's name for this track, where it has several."""

    def __post_init__(self) -> None:
        shape = (len(self.frames), len(self.points))
        if self.xy.shape != (*shape, 2) or self.confidence.shape != shape:
            raise ValueError(f"{shape[0]} frames of {shape[1]} points do not fit coordinates of shape {self.xy.shape}")
        if len(set(self.points)) < len(self.points):
            raise ValueError("two points have the same name")
        if (np.diff(self.frames) <= 0).any():
            raise ValueError("the frame numbers do not rise")

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def found(self) -> NDArray[np.bool_]:
        """By row and point."""
        return np.asarray(np.isfinite(self.xy).all(axis=2))

    def rows(self, which: slice | NDArray[np.bool_] | NDArray[np.int64]) -> Self:
        return replace(self, frames=self.frames[which], xy=self.xy[which], confidence=self.confidence[which])


@dataclass(frozen=True, slots=True, eq=False)
class Clip:
    """One animal's one passage before the camera."""

    name: str
    """The file's stem, with a suffix where the file holds several clips."""
    poses: Poses
    animal: str = ""
    """Empty where it is not known."""
    captured_at: datetime | None = None
    source: str = ""
    """The pose file or video that it came from."""
