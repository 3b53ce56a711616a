"""What a counter learns from: small views of objects, of crowds made from them, and of ground that could fool it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spoorkit.media.photo import Pixels
from spoorkit.models.objects import Matrix, Objects
from spoorkit.train.blocks import Block
from spoorkit.train.overhead import View, estranged, view_of

SIDE = 96
_SLANTED = 0.5
_MIX = {"object": 0.33, "crowd": 0.14, "false find": 0.2, "strange ground": 0.2, "anywhere": 0.13}
"""Ground is mostly easy, so the hard parts of it are sought out."""
_ALIGNED = 1.6
"""A box this much longer than wide lies along its object, so it tells the object's own length and width."""
_UNSURE_SIZE, _MOST_ADDED, _NEAREST, _PLAIN = 0.15, 5, 0.7, 0.15


class Sample(NamedTuple):
    pixels: Pixels
    objects: Objects
    """In the view's pixels. A score is how far the size can be trusted, which turning a box lessens."""


class CountViews:
    def __init__(self, blocks: Sequence[Block], truths: Sequence[Objects], object_px: float) -> None:
        """`truths` are in each block's own pixels, and may be centred just outside it."""
        self._blocks, self._truths, self._object_px = blocks, truths, object_px
        self._owners, self._every = np.repeat(np.arange(len(blocks)), list(map(len, truths))), Objects.joined(truths)
        self._rarity = np.bincount(self._every.classes)[self._every.classes] ** -0.3
        self._areas = np.array([math.prod(block.window.size) for block in blocks])
        self.false_finds: Matrix = np.empty((0, 3))
        """The block and the place of each."""

    def __call__(self, random: np.random.Generator) -> Sample:
        kind = random.choice(list(_MIX), p=list(_MIX.values()))
        if kind == "object":
            return self._of_an_object(0.4 * SIDE, random)
        if kind == "crowd":
            return self._crowded(self._of_an_object(0.15 * SIDE, random), random)
        if kind == "false find" and len(self.false_finds):
            find = self.false_finds[random.integers(len(self.false_finds))]
            return self._near(int(find[0]), find[1:], 0.4 * SIDE, random)
        at = random.choice(len(self._blocks), p=self._areas / self._areas.sum())
        anywhere = random.random(2) * self._blocks[at].window.size
        if kind == "strange ground":
            zoom = math.exp(random.uniform(-0.7, 0.7))
            view = view_of(self._blocks[at].pixels, anywhere, SIDE, random, _SLANTED, zoom)
            if not len((sample := self._labelled(estranged(view, random), at)).objects):
                return sample
        return self._near(at, anywhere, 0, random)

    def _of_an_object(self, off_centre: float, random: np.random.Generator) -> Sample:
        chosen = random.choice(len(self._every), p=self._rarity / self._rarity.sum())
        return self._near(self._owners[chosen], self._every.centres[chosen], off_centre, random)

    def _near(self, at: int, place: Matrix, off_centre: float, random: np.random.Generator) -> Sample:
        middle = place + random.uniform(-1, 1, 2) * off_centre
        return self._labelled(view_of(self._blocks[at].pixels, middle, SIDE, random, _SLANTED), at)

    def _labelled(self, view: View, at: int) -> Sample:
        truth, linear = self._truths[at], np.abs(view.matrix[:, :2])
        centres = view.moved(truth.centres)
        in_sight = np.flatnonzero((np.abs(centres - SIDE / 2) < (SIDE + self._object_px) / 2).all(1))
        truth = truth[in_sight]
        # Between the box of a turned rectangle and that of a turned ellipse.
        sizes = ((truth.sizes[:, None] * linear) ** 1.5).sum(2) ** (1 / 1.5)
        is_exact = (linear.min() < 0.05) | (truth.sizes.max(1) > _ALIGNED * truth.sizes.min(1))
        trust = np.where(is_exact, 1.0, _UNSURE_SIZE) * truth.sizes.all(1)
        boxes = np.hstack([centres[in_sight], np.where(sizes > 0, sizes, self._object_px)])
        return Sample(view.pixels, Objects.of(boxes, trust, truth.classes))

    def _crowded(self, sample: Sample, random: np.random.Generator) -> Sample:
        """Labels seldom show animals that touch, so others are copied in beside them."""
        pixels, objects = sample.pixels.astype(np.float32), sample.objects
        cells = np.stack(np.meshgrid(*[np.arange(SIDE) + 0.5 - SIDE / 2] * 2), 2)
        for _ in range(_MOST_ADDED if len(objects) else 0):
            donor, turn = self._of_an_object(0, random), random.uniform(0, 2 * math.pi)
            copied = donor.objects[np.abs(donor.objects.centres - SIDE / 2).sum(1).argsort()[:1]]
            beside = objects.centres[random.integers(len(objects))]
            place = (
                beside + random.uniform(0.7, 1.2) * self._object_px * np.array([math.cos(turn), math.sin(turn)])
            ).round()
            is_clear = np.linalg.norm(objects.centres - place, axis=1).min() >= _NEAREST * self._object_px
            away = np.linalg.norm(cells / (copied.sizes[0].clip(min=4) / 2), axis=2)
            if is_clear and np.abs(place - SIDE / 2).max() < (SIDE - 1.3 * copied.sizes.max()) / 2:
                # What sets it off from its own ground is added, so that it hides no neighbour.
                ring, shift = (away > 1.1) & (away < 1.6), (place - SIDE / 2).astype(int)[::-1].tolist()
                contrast = donor.pixels - np.median(donor.pixels[ring], axis=0)
                under = sample.pixels[np.roll(away < 0.8, shift, (0, 1))]
                clutter = max(np.median(np.abs(contrast[ring])), np.median(np.abs(under - np.median(under, axis=0))))
                if clutter < _PLAIN * np.abs(contrast[away < 0.8]).mean():  # on busy ground the sum looks like nothing
                    pixels += np.roll(contrast * ((1.2 - away) / 0.25).clip(0, 1)[..., None], shift, (0, 1))
                    objects = Objects.joined([objects, copied.moved(*(place - SIDE / 2))])
        return Sample(pixels.clip(0, 255).astype(np.uint8), objects)
