"""A pack's pose stage. One network searches a shrunken picture for animals, then places the points in a close view.

The close view is small, and has the animal at one size and direction. That makes it quick to run and to learn.
"""

import cmath
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from spoorkit.core.boxes import Box, iou
from spoorkit.core.errors import SpoorkitError
from spoorkit.media.photo import Pixels
from spoorkit.models.engines.base import Engine, Network
from spoorkit.models.manifest import PoseStage
from spoorkit.models.pack import Pack
from spoorkit.models.windows import Places, Weights, Window, as_places, as_xy, fit_window, in_mirror

Maps = NDArray[np.float32]
CELL, MULTIPLE = 4, 16
"""The maps have a cell for this many pixels, and an input's sides are multiples of that many."""
SURE, _CONVINCING = 0.5, 0.8
_REACH = 2
"""A point's confidence is the chance that it lies within this many cells of its peak."""
_MOST_LOOKS, _MOST_ANIMALS = 3, 20
_FAINTEST_MIDDLE = -2.0
_SEARCHED_SIZES, _SMALLER_SIZES, _CHEAP_SIDE = (1.0, 0.55, 1.8), (0.3, 0.17), 260
"""As shares of the labelled animals' size. Smaller ones are tried while the search is cheap, as after tight crops."""
_SAME_ANIMAL, _STILL_THERE = 0.5, 0.5
_MISSIZED = 1.3
"""The log of the ratio of two areas that are too different to be one animal's."""
_BOX_MARGIN, _FAR_ASTRAY = 0.08, 0.35
"""As shares of the animal's diagonal."""


class Found(NamedTuple):
    places: Places
    confidence: Weights
    window: Window
    """Fitted to these places, and so where to look in the next frame."""
    score: float
    """How sure it is that this is an animal, of which a third may be hidden."""
    merit: float
    """The same over all the points, to choose between two looks at one animal."""


def find_peaks(maps: Maps, expected: Places | None = None, reach: float = 1) -> tuple[Places, Weights]:
    """Each map is a softmax over its cells and one more outcome, "not in view", whose logit is 0.

    Places count from the maps' middle. Peaks beyond `reach` of where they are `expected` give way to nearer ones.
    """
    count, rows, columns = maps.shape
    top = maps.max(axis=(1, 2), keepdims=True).astype(np.float64)
    odds = np.exp((maps - top).clip(min=-200))
    total = odds.sum(axis=(1, 2)) + np.exp(-top.ravel().clip(min=-50))
    if expected is not None:
        maps = maps - 3 * (np.abs(_cells(rows, columns) - expected[:, None, None]) / reach).astype(np.float32) ** 4
    down, across = np.divmod(maps.reshape(count, -1).argmax(axis=1), columns)
    padded, steps = np.pad(odds, ((0, 0), (_REACH, _REACH), (_REACH, _REACH))), np.arange(2 * _REACH + 1)
    near = padded[
        np.arange(count)[:, None, None], (down[:, None] + steps)[..., None], (across[:, None] + steps)[:, None]
    ]
    mass = near.sum(axis=(1, 2))
    shift = (near * (steps + 1j * steps[:, None])).sum(axis=(1, 2)) / mass - _REACH * (1 + 1j)
    return _cells(rows, columns)[down, across] + CELL * shift, mass / total


def _cells(rows: int, columns: int) -> Places:
    return np.asarray(CELL * (np.arange(columns) + 1j * np.arange(rows)[:, None] - complex(columns - 1, rows - 1) / 2))


@dataclass(frozen=True)
class PoseFinder:
    stage: PoseStage
    network: Network

    @classmethod
    def of(cls, pack: Pack, engine: Engine) -> Self:
        stage = pack.stage(PoseStage)
        return cls(stage, engine.load(pack.folder / stage.graph, "fp32"))

    def best(self, pixels: Pixels, before: Found | None = None, thorough: bool = True) -> Found:
        """The one animal in a picture, however unsure. `before` is the animal in the frame before.

        Only a `thorough` search looks for animals of other sizes than the usual one.
        """
        tried, enough = [], _CONVINCING
        if before and (before.score >= _CONVINCING or not thorough):
            # With some points hidden, no search would do better than the frame before.
            enough = float(np.clip(before.merit - 0.08, SURE / 2, _CONVINCING))
        for found in self._guesses(pixels, before, self._sizes if thorough else self._sizes[:1]):
            if found.merit >= enough and found.score >= SURE:
                return found
            tried.append(found)
        return max(tried, key=lambda found: found.merit)

    def has_left(self, found: Found, earlier: Pixels, pixels: Pixels) -> bool:
        """Whether its window shows something else now, as in a time lapse. Far cheaper than a look."""
        coarse = Window(found.window.middle, found.window.step * MULTIPLE / 2)
        views = [
            coarse.cut(own, 2 * self.stage.width // MULTIPLE, 2 * self.stage.height // MULTIPLE)
            for own in (earlier, pixels)
        ]
        return bool(cv2.matchTemplate(views[0], views[1], cv2.TM_CCOEFF_NORMED)[0, 0] < _STILL_THERE)

    def every(self, pixels: Pixels, least: float = SURE) -> list[Found]:
        """The surest first."""
        for size in self._sizes:
            windows = self._search(pixels, size, _MOST_ANIMALS, _FAINTEST_MIDDLE)
            kept: list[Found] = []
            for found in sorted((self.settle(pixels, one) for one in windows), key=lambda found: -found.score):
                if found.score >= least and not any(self._same(found, other, pixels) for other in kept):
                    kept.append(found)
            if kept:
                return kept
        return []

    def in_box(self, pixels: Pixels, box: Box, before: Found | None = None) -> Found:
        """The animal that a detector or a track has put in `box`."""
        size = complex(box.width * pixels.shape[1], box.height * pixels.shape[0])
        middle = complex(box.x * pixels.shape[1], box.y * pixels.shape[0]) + size / 2
        step = max(abs(size), 1) / (1 + 2 * _BOX_MARGIN) / self._diagonal
        tried = []
        if before and before.score >= SURE and abs(before.window.middle - middle) < abs(size) / 4:
            tried.append(self.settle(pixels, before.window))
        for turn in (1, -1, 1j, -1j) if self.stage.turns else (1,):
            if not tried or tried[-1].score < SURE:
                tried.append(self.settle(pixels, Window(middle, step * turn)))
        return max(tried, key=lambda found: found.merit)

    def box_of(self, found: Found, pixels: Pixels) -> Box:
        """Round the sure points. It may reach out of the picture."""
        sure = found.confidence >= min(SURE, found.score)
        corners = as_xy(found.places[sure])
        margin = _BOX_MARGIN * self._diagonal * abs(found.window.step) / math.sqrt(2)
        start, end = (corners.min(0) - margin) / pixels.shape[1::-1], (corners.max(0) + margin) / pixels.shape[1::-1]
        return Box(*start.tolist(), *(end - start).tolist())

    def settle(self, pixels: Pixels, window: Window, least: float = 0.0) -> Found:
        """Look, and look again for as long as the points call for another window and grow surer there.

        It gives up at a score under `least`.
        """
        found = self.look(pixels, window)
        for _ in range(_MOST_LOOKS - 1):
            shift = abs(found.window.middle - window.middle) / abs(window.step) / self._diagonal
            if found.score < least or (shift < 0.08 and abs(cmath.log(found.window.step / window.step)) < 0.2):
                break
            window, again = found.window, self.look(pixels, found.window)
            if again.merit < found.merit - 0.05:
                break
            found = again
        return found

    def look(self, pixels: Pixels, window: Window) -> Found:
        maps = self.maps(window.cut(pixels, self.stage.width, self.stage.height))[:-1]
        rough = self._fit(*find_peaks(maps), 1)
        shapes = [self._shape] if self.stage.turns else [self._shape, in_mirror(self._shape, self.stage.twins)]
        return max((self._read(maps, window, rough.to_picture(shape)) for shape in shapes), key=lambda one: one.merit)

    def _read(self, maps: Maps, window: Window, expected: Places) -> Found:
        """Of a point's peaks, prefer one that makes an animal with the others: a nose is never at the tail."""
        reach = _FAR_ASTRAY * self._diagonal
        places, confidence = find_peaks(maps, expected, reach)
        # Clutter can give sure points too, but in a heap, or scattered.
        weights = confidence + 1e-9
        sizes = [np.cov(own, aweights=weights, ddof=0).real + (CELL / 2) ** 2 for own in (places, self._shape)]
        fitting = np.exp(-((np.abs(places - expected) / reach) ** 4) - (math.log(sizes[0] / sizes[1]) / _MISSIZED) ** 4)
        places, merits = window.to_picture(places), np.sort(confidence * fitting)
        score = float(merits[len(places) // 3 :].mean())
        return Found(places, confidence, self._fit(places, confidence, window.step), score, float(merits.mean()))

    def maps(self, image: Pixels) -> Maps:
        maps = self.network(image[None]).get("maps")
        if maps is None or maps.shape != (1, len(self.stage.points) + 1, *(side // CELL for side in image.shape[:2])):
            raise SpoorkitError("The pack's pose network does not give the maps that its manifest describes.")
        if not np.isfinite(maps).all():
            raise SpoorkitError("The pose network gave values that are not numbers. Try --device cpu.")
        return np.asarray(maps[0])

    def _guesses(self, pixels: Pixels, before: Found | None, sizes: Sequence[float]) -> Iterator[Found]:
        """The cheapest first."""
        if before and before.score >= SURE / 2:
            yield self.settle(pixels, before.window, SURE)
        for size in sizes:
            for window in self._search(pixels, size, 1, -math.inf):
                yield self.settle(pixels, window)
                if self.stage.turns:  # from afar, head and tail look alike
                    yield self.settle(pixels, Window(window.middle, -window.step))

    def _search(self, pixels: Pixels, size: float, most: int, faintest: float) -> Iterator[Window]:
        """A window for each animal of about `size` times the labelled ones' share of the picture."""
        rows, columns = pixels.shape[:2]
        whole = Window(complex(columns - 1, rows - 1) / 2, size * max(rows, columns) / self.stage.search_side)
        sides = (MULTIPLE * max(2, math.ceil(side / abs(whole.step) / MULTIPLE)) for side in (columns, rows))
        maps = self.maps(whole.cut(pixels, *sides))
        middles = maps[-1]
        down, across = np.nonzero((middles == cv2.dilate(middles, np.ones((5, 5), np.uint8))) & (middles > faintest))
        for middle in _cells(*middles.shape)[down, across][np.argsort(-middles[down, across], kind="stable")[:most]]:
            places, confidence = find_peaks(
                maps[:-1], np.array([middle]), 0.8 * self.stage.search_scale * self._diagonal
            )
            confidence /= confidence.max()  # each map's chances are shared among all the animals
            yield self._fit(whole.to_picture(places), confidence, whole.step * self.stage.search_scale)

    def _fit(self, places: Places, confidence: Weights, like: complex) -> Window:
        middle, step = fit_window(places, confidence, self._shape, self.stage.twins, self.stage.turns, like)
        # One look is not trusted to halve or double the animal's size.
        return Window(middle, step * float(np.clip(abs(step / like), 0.65, 1.5)) / abs(step / like))

    def _same(self, found: Found, other: Found, pixels: Pixels) -> bool:
        apart = np.median(np.abs(found.places - other.places)) / abs(other.window.step) / self._diagonal
        overlap = iou(self.box_of(found, pixels), self.box_of(other, pixels))[0]
        return bool(apart < 0.1 or (apart < 0.25 and overlap > _SAME_ANIMAL))

    @cached_property
    def _sizes(self) -> list[float]:
        return [*_SEARCHED_SIZES, *(size for size in _SMALLER_SIZES if self.stage.search_side / size <= _CHEAP_SIDE)]

    @cached_property
    def _shape(self) -> Places:
        return as_places(self.stage.shape)

    @cached_property
    def _diagonal(self) -> float:
        """Of the usual animal in a close view."""
        return max(math.hypot(*np.ptp(self.stage.shape, axis=0)), min(self.stage.width, self.stage.height) / 2)
