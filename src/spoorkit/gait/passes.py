"""Split a walkway's video into one pass for each animal."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from spoorkit.core.boxes import Box
from spoorkit.core.observations import Detection, Kind, Observation
from spoorkit.core.taxon import ANIMAL
from spoorkit.media.photo import Pixels, fitted
from spoorkit.tracking.tracker import Track, Tracker

Boxes = tuple[Sequence[Detection], Sequence[Detection]]
"""A frame's sure animals, and the faint ones, which only continue a track."""
_GLANCE_SIDE, _UNCHANGED = 96, 8


@dataclass(frozen=True, eq=False)
class Pass:
    sampled: NDArray[np.int64]
    """The frames in which the animal was seen."""
    boxes: NDArray[np.float64]
    start_s: float
    end_s: float

    @property
    def frames(self) -> range:
        return range(self.sampled[0], self.sampled[-1] + 1)

    def box_at(self, frame: int) -> Box:
        return Box(*(float(np.interp(frame, self.sampled, side)) for side in self.boxes.T))


class Passes:
    """Feed it the sampled frames in order."""

    def __init__(self, find: Callable[[Pixels], Boxes]) -> None:
        self._find, self._tracker = find, Tracker()
        self._seen: dict[Track, list[tuple[float, ...]]] = defaultdict(list)
        self._last: tuple[Pixels, Boxes] | None = None

    def add(self, number: int, time_s: float, pixels: Pixels) -> None:
        sure, faint = self._boxes(pixels)
        answers = [Observation(Kind.ANIMAL, ANIMAL, found.confidence, "", found) for found in sure]
        for track in self._tracker.update(time_s, answers, faint):
            if not track.confirmed:
                del self._seen[track]
        for track in self._tracker.active:
            if track.misses == 0:
                self._seen[track].append((number, time_s, *track.detection.box))

    def finish(self) -> list[Pass]:
        """In the order in which the animals came."""
        kept = (np.array(rows) for track, rows in self._seen.items() if track.confirmed)
        return [Pass(rows[:, 0].astype(np.int64), rows[:, 2:], rows[0, 1], rows[-1, 1]) for rows in kept]

    def _boxes(self, pixels: Pixels) -> Boxes:
        """A walkway is empty for most of the day, and a frame like the last one looked at needs no network."""
        glance = fitted(pixels, _GLANCE_SIDE)
        last = self._last
        if last is None or last[0].shape != glance.shape or cv2.absdiff(last[0], glance).max() > _UNCHANGED:
            last = self._last = glance, self._find(pixels)
        return last[1]
