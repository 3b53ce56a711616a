"""Examples decoded once, checked, and kept on disk at the network's size."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Protocol, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from spoorkit.core.errors import MediaError, SpoorkitError
from spoorkit.core.observations import Media
from spoorkit.core.words import listed
from spoorkit.individuals.photos import picture_key
from spoorkit.media.frames import read_still
from spoorkit.media.photo import Pixels, fitted, read_header, resized
from spoorkit.media.video import frames_at
from spoorkit.models.classifier import subject_region
from spoorkit.models.home import cache_folder, key_of
from spoorkit.train.examples import Example
from spoorkit.train.recipe import Recipe
from spoorkit.train.splits import Indices, near_duplicates, thumbnail_of

BLURRED = 0.2
"""Gaussian blur of 3% of the side takes a photo below this sharpness; real prints in snow start at 0.26."""


class Still(Protocol):
    """A photo, or one frame of a video."""

    @property
    def media(self) -> Media: ...

    @property
    def frame(self) -> int | None: ...


def region_of(example: Example) -> Pixels:
    return subject_region(read_still(example.media.location, example.frame), example.box)


def sharpness(pixels: Pixels) -> float:
    """Fine detail over coarse, so that it does not depend on the contrast."""
    grey = cv2.cvtColor(fitted(pixels, min(128, max(pixels.shape[:2]))), cv2.COLOR_RGB2GRAY).astype(np.float32)
    blurs = [cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.8, 1.6, 3.2, 6.4)]
    return float(np.abs(blurs[0] - blurs[1]).mean() / (np.abs(blurs[2] - blurs[3]).mean() + 1e-3))


def typical_side(examples: Sequence[Example]) -> float:
    """The median subject's size in pixels."""
    sample = examples[:: max(1, len(examples) // 200)]
    headers = ((read_header(Path(one.media.location)), one.box.area or 1) for one in sample)
    return float(np.median([(found.width * found.height * area) ** 0.5 for found, area in headers if found] or [224]))


def scratch_array(shape: Sequence[int], kind: type) -> NDArray[np.generic]:
    """An array on disk that goes when it is no longer used."""
    with tempfile.TemporaryFile(dir=cache_folder("training")) as file:
        return np.memmap(file, kind, "w+", shape=tuple(shape))


@dataclass(frozen=True)
class Pictures:
    examples: list[Example]
    keys: list[str]
    alike: Indices
    """Near-duplicates share a number."""
    _rows: Indices
    _pixels: Pixels

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int | Indices) -> Pixels:
        return np.array(self._pixels[self._rows[index]])

    @property
    def side(self) -> int:
        return int(self._pixels.shape[1])

    @property
    def digest(self) -> str:
        return key_of(self.keys)

    def only(self, kept: Iterable[bool]) -> Self:
        chosen = np.flatnonzero(list(kept))
        examples, keys = [self.examples[at] for at in chosen], [self.keys[at] for at in chosen]
        return replace(self, examples=examples, keys=keys, alike=self.alike[chosen], _rows=self._rows[chosen])


def load_pictures(
    examples: Sequence[Example], side: int, recipe: Recipe, show: Callable[[str, Pixels], object] | None = None
) -> Pictures:
    """What cannot be used is left out, and the recipe says why. `show` gets each key and its subject at full size."""
    failures, notes = recipe.failures, recipe.notes
    pixels = scratch_array((len(examples), side, side, 3), np.uint8).view(np.uint8)
    usable, keys, sharp, thumbnails = list[Example](), [], [], []
    with recipe.reporter.task("Reading photos", len(examples), "files") as advance:
        for example, region in _regions(examples):
            advance(1)
            if isinstance(region, MediaError):
                failures[example.media.name] = str(region)
                continue
            image = pixels[len(usable)] = resized(region, side, side)
            usable.append(example)
            keys.append(picture_key(image))
            sharp.append(sharpness(region))
            thumbnails.append(thumbnail_of(image))
            if show:
                show(keys[-1], region)
    if not usable:
        raise SpoorkitError("None of the photos can be read. {}: {}.".format(*next(iter(failures.items()))))
    alike, copies = near_duplicates(np.stack(thumbnails), [(one.species, one.label) for one in usable])
    # Against the others too, so that a set that is soft by nature is not thrown away.
    blurred = np.array(sharp) < min(BLURRED, np.median(sharp) / 2)
    conflicting = np.isin(np.arange(len(usable)), copies)
    repeated = np.ones(len(usable), bool)
    repeated[np.unique(keys, return_index=True)[1]] = False
    if copies:
        pairs = [f"{usable[one].media.name} and {usable[other].media.name}" for one, other in copies]
        notes.append(f"Left out, as the same picture under two labels: {listed(pairs)}.")
    for reason, chosen in {"too blurred to use": blurred, "a copy of another": repeated & ~conflicting}.items():
        if chosen.any():
            notes.append(f"Left out, as {reason}: {listed([usable[at].media.name for at in np.flatnonzero(chosen)])}.")
    return Pictures(usable, keys, alike, np.arange(len(usable)), pixels).only(~(blurred | conflicting | repeated))


def without_tiny_classes(pictures: Pictures, notes: list[str]) -> Pictures:
    """A class needs one photo to learn from and another to be checked on."""
    files = defaultdict(set)
    for one in pictures.examples:
        files[one.label].add((one.media, one.frame))
    if tiny := [label for label, own in files.items() if len(own) < 2]:
        notes.append(f"Left out, with only one usable photo each: {listed(tiny)}. Add more to teach them.")
    kept = pictures.only(one.label not in tiny for one in pictures.examples)
    if len(classes := Counter(one.label for one in kept.examples)) < 2:
        raise SpoorkitError(
            "A classifier needs two or more classes with two or more usable photos each, and there is "
            + " ".join([f"only '{next(iter(classes))}'." if classes else "none.", *notes])
        )
    return kept


def decoded[S: Still](items: Iterable[S], failures: dict[str, str]) -> Iterator[tuple[S, Pixels]]:
    """Those that can be read. Neighbours that are of one photo or video share one reading of it."""
    for media, own in groupby(items, lambda one: one.media):
        waiting = defaultdict(list)
        for one in own:
            waiting[one.frame].append(one)
        try:
            numbers = {number for number in waiting if number is not None}
            frames = frames_at(media.location, numbers) if numbers else [(None, read_still(media.location, None))]
            for number, pixels in frames:
                yield from ((one, pixels) for one in waiting.pop(number))
            if waiting:
                raise MediaError("the video has no such frame")
        except MediaError as error:
            failures[media.name] = str(error)


def _regions(examples: Sequence[Example]) -> Iterator[tuple[Example, Pixels | MediaError]]:
    def cut(own: list[Example]) -> list[tuple[Example, Pixels | MediaError]]:
        try:
            whole = read_still(own[0].media.location, own[0].frame)
        except MediaError as error:
            return [(one, error) for one in own]
        return [(one, subject_region(whole, one.box)) for one in own]

    by_file = [list(own) for _, own in groupby(examples, lambda one: (one.media, one.frame))]
    with ThreadPoolExecutor(4) as decoders:
        for start in range(0, len(by_file), 4):  # a few at a time, since a decoded photo is large
            for regions in decoders.map(cut, by_file[start : start + 4]):
                yield from regions
