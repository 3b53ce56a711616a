"""What a detector finds in a large image, as arrays, and how the finds of many tiles become one list."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spoorkit.core.boxes import Box
from spoorkit.core.observations import Detection
from spoorkit.media.raster import Window

Matrix = NDArray[np.float64]
Indices = NDArray[np.intp]
_SAME_CENTRE = 0.3
"""Two boxes whose centres are nearer than this share of the smaller one's sides are on one object."""


@dataclass(frozen=True)
class Objects:
    rows: Matrix
    """Centre and size in pixels, score, and the number of the class. A point has no size."""

    @classmethod
    def of(cls, boxes: ArrayLike, scores: ArrayLike = 1.0, classes: ArrayLike = 0) -> Self:
        rows = np.empty((np.size(boxes) // 4, 6))
        rows[:, :4], rows[:, 4], rows[:, 5] = np.reshape(boxes, (-1, 4)), scores, classes
        return cls(rows)

    @classmethod
    def from_detections(cls, found: Sequence[Detection], categories: Sequence[str], size: tuple[int, int]) -> Self:
        boxes = np.array([one.box for one in found]).reshape(-1, 4) * (*size, *size)
        boxes[:, :2] += boxes[:, 2:] / 2
        return cls.of(boxes, [one.confidence for one in found], [categories.index(one.category) for one in found])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([np.empty((0, 6)), *(part.rows for part in parts)]))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: NDArray[Any] | slice) -> Self:
        return type(self)(self.rows[chosen])

    @property
    def centres(self) -> Matrix:
        return self.rows[:, :2]

    @property
    def sizes(self) -> Matrix:
        return self.rows[:, 2:4]

    @property
    def scores(self) -> Matrix:
        return self.rows[:, 4]

    @property
    def classes(self) -> Indices:
        return self.rows[:, 5].astype(np.intp)

    def moved(self, across: float, down: float) -> Self:
        return type(self)(self.rows + np.array([across, down, 0, 0, 0, 0]))

    def scaled(self, across: float, down: float) -> Self:
        return type(self)(self.rows * np.array([across, down, across, down, 1, 1]))

    def centred_in(self, window: Window) -> Self:
        return self[np.flatnonzero(((self.centres >= window[:2]) & (self.centres < window[2:])).all(1))]

    def as_points(self) -> Self:
        return type(self)(self.rows * np.array([1, 1, 0, 0, 1, 1]))

    def detections(self, categories: Sequence[str], size: tuple[int, int]) -> list[Detection]:
        boxes = np.hstack([self.centres - self.sizes / 2, self.sizes]) / (*size, *size)
        rows = zip(self.classes.tolist(), self.scores.tolist(), boxes.tolist(), strict=True)
        return [Detection(categories[number], score, Box(*box).clipped()) for number, score, box in rows]

    def distinct(self, max_iou: float) -> Self:
        """Best first, without those that a better one overlaps. Neighbours are never fused into one box."""
        ranked = self[np.lexsort((*self.centres.round(1).T, -self.scores.round(4)))]
        one, other = near_pairs(ranked.centres, ranked.centres, ranked.sizes.max(1, initial=0)).T
        better, worse = np.minimum(one, other)[one != other], np.maximum(one, other)[one != other]
        first, second = ranked[better], ranked[worse]
        close = np.abs(first.centres - second.centres) < _SAME_CENTRE * np.minimum(first.sizes, second.sizes)
        clash = (overlaps(first, second) > max_iou) | close.all(1)
        kept = np.ones(len(ranked), bool)
        for winner, loser in sorted(zip(better[clash].tolist(), worse[clash].tolist(), strict=True)):
            kept[loser] &= not kept[winner]
        return ranked[kept]


def overlaps(one: Objects, other: Objects) -> Matrix:
    """Intersection over union, row by row."""
    sides = np.minimum((one.sizes + other.sizes) / 2 - np.abs(one.centres - other.centres), one.sizes)
    shared = np.minimum(sides, other.sizes).clip(min=0).prod(1)
    return np.asarray(shared / (one.sizes.prod(1) + other.sizes.prod(1) - shared).clip(min=1e-12))


def near_pairs(points: Matrix, others: Matrix, reach: ArrayLike) -> Indices:
    """The row in each for every pair that lies within `reach`, which may differ for each of `points`."""
    from scipy.spatial import KDTree  # slow to load, and most packs never come here

    found = KDTree(others).query_ball_point(points, reach)
    counts = np.fromiter(map(len, found), np.intp)
    rows = np.repeat(np.arange(len(points)), counts)
    return np.stack([rows, np.fromiter((row for own in found for row in own), np.intp)], 1)


def one_to_one(pairs: Indices) -> Indices:
    """Of pairs sorted best first, those of which neither side is taken by a better one."""
    firsts, seconds, kept = set[int](), set[int](), []
    for first, second in pairs.tolist():
        if first not in firsts and second not in seconds:
            firsts.add(first)
            seconds.add(second)
            kept.append((first, second))
    return np.array(kept, np.intp).reshape(-1, 2)
