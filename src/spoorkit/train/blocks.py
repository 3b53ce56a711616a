"""Overhead images of any size, cut into blocks at a network's scale and kept on disk for training."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spoorkit.aerial.ground import EARTH
from spoorkit.aerial.image import AerialImage, Reading
from spoorkit.core.errors import MediaError
from spoorkit.core.observations import Media
from spoorkit.individuals.photos import picture_key
from spoorkit.media.photo import Pixels
from spoorkit.media.raster import Canvas, Window
from spoorkit.models.manifest import Resolution
from spoorkit.models.objects import Matrix
from spoorkit.models.tiles import canvas_for, scale_for
from spoorkit.train.pictures import scratch_array
from spoorkit.train.recipe import Recipe
from spoorkit.train.splits import Indices, Mask, near_duplicates, thumbnail_of

_LARGEST_BLOCK, _SMALLEST_BLOCK, _FEWEST_BLOCKS = 1024, 96, 6
_MOST_PIXELS = 600_000_000
"""A full training sees a third of this."""
_HELD_OUT, _HELD_OUT_RANGE = 0.2, (0.1, 0.45)


class Source(NamedTuple):
    media: Media
    size: tuple[int, int]
    pixel_m: tuple[float, float] | None
    place: tuple[float, float] | None
    span: float | None
    median_value: float | None
    """Of a thermal image's values."""


@dataclass(frozen=True)
class Block:
    source: int
    window: Window
    """In the scaled image."""
    scale: tuple[float, float]
    pixels: Pixels
    """With the mask as a fourth channel, where there is one."""


def each_image(files: Sequence[Media], reading: Reading, recipe: Recipe, title: str) -> Iterator[AerialImage]:
    with recipe.reporter.task(title, len(files), "files") as advance:
        for media in files:
            try:
                with reading.open(media) as image:
                    recipe.notes.extend(f"{media.name}: {note}" for note in image.raster.notes if media is files[0])
                    yield image
            except MediaError as error:
                recipe.failures[media.name] = str(error)
            advance(1)


def source_of(image: AerialImage) -> Source:
    middle = image.ground.to_wgs84(np.array([image.raster.size] * 2) / 2)[0] if image.ground else None
    place = None if middle is None else (middle[0], middle[1])
    return Source(image.media, image.raster.size, image.pixel_m, place, image.raster.span, image.raster.median_value)


def choose_resolution(
    sources: Sequence[Source], sizes_px: Sequence[Matrix], wanted_px: float, most_enlarged: float, reading: Reading
) -> Resolution:
    """The scale at which things of these sizes, for each source, are about `wanted_px` across."""
    known = [math.sqrt(math.prod(source.pixel_m)) for source in sources if source.pixel_m]
    usual = float(np.median(known)) if len(known) == len(sources) else None
    sizes = [own * pixel / usual for own, pixel in zip(sizes_px, known, strict=True)] if usual else sizes_px
    scale = float(np.clip(wanted_px / np.median(np.concatenate(sizes)), 0.01, most_enlarged))
    scale = 1.0 if abs(math.log(scale)) < 0.12 else round(scale, 3)  # resampling blurs, and takes time
    return Resolution(scale=scale, pixel_m=usual and usual / scale, bands=tuple(reading.bands))


def cut_blocks(
    sources: Sequence[Source],
    resolution: Resolution,
    reading: Reading,
    recipe: Recipe,
    is_labelled: Callable[[int, Canvas, Window], bool],
    mask_of: Callable[[int, Canvas, Window], Pixels] | None = None,
) -> list[Block]:
    """Of very large images, labelled blocks come first."""
    area = sum(math.prod(source.size) for source in sources) * resolution.scale**2
    side = int(np.clip(math.sqrt(area / _FEWEST_BLOCKS), _SMALLEST_BLOCK, _LARGEST_BLOCK))
    side = _LARGEST_BLOCK if len(sources) >= _FEWEST_BLOCKS - 1 else side
    numbers, random = {source.media: number for number, source in enumerate(sources)}, recipe.random()
    so_far = np.cumsum([math.prod((*source.size, *scale_for(resolution, source.pixel_m))) for source in sources])
    room = 4 * min(_MOST_PIXELS, round(1.1 * so_far[-1]) + side**2)
    store, used, blocks = scratch_array([room], np.uint8).view(np.uint8), 0, list[Block]()
    if area > _MOST_PIXELS:
        recipe.notes.append("There is more imagery than one training can see, so it takes an even sample of it.")
    for image in each_image(list(numbers), reading, recipe, "Cutting the images into blocks"):
        number, canvas = numbers[image.media], canvas_for(image.raster, resolution, image.pixel_m)
        for window in _even_windows(canvas, side):
            # Each image may fill its own share of the room, and what the ones before it have left.
            allowed = room * so_far[number] / so_far[-1] + 4 * side**2
            is_wanted = is_labelled(number, canvas, window) or random.random() < _MOST_PIXELS / area / 2
            if not is_wanted or used + 4 * math.prod(window.size) > min(allowed, room):
                continue
            try:
                pixels, valid = canvas.read(window)
                if mask_of:
                    pixels = np.dstack([pixels, mask_of(number, canvas, window) * valid])
            except MediaError as error:
                recipe.failures[image.media.name] = str(error)
                break
            if valid.any():
                kept = store[used : (used := used + pixels.size)].reshape(pixels.shape)
                kept[:] = pixels
                blocks.append(Block(number, window, canvas.scale, kept))
    return blocks


def digest_of(blocks: Sequence[Block]) -> list[object]:
    return [picture_key(np.asarray(block.pixels)) for block in blocks]


def hold_out(blocks: Sequence[Block], sources: Sequence[Source], amounts: Matrix, notes: list[str]) -> tuple[Mask, str]:
    """About a fifth of the labelled `amounts`. Frames that overlap show the same animals, so they stay together."""
    scenes = _scenes(blocks, sources)
    shares = np.bincount(scenes, amounts) / amounts.sum()
    chosen: list[int] = []
    for scene in np.argsort(shares > _HELD_OUT_RANGE[1], kind="stable")[::-1].tolist():
        if abs(shares[[*chosen, scene]].sum() - _HELD_OUT) < abs(shares[chosen].sum() - _HELD_OUT) or (
            not chosen and 0 < shares[scene] <= _HELD_OUT_RANGE[1]
        ):
            chosen.append(scene)
    if _HELD_OUT_RANGE[0] <= shares[chosen].sum() <= _HELD_OUT_RANGE[1]:
        return np.isin(scenes, chosen), "whole scenes, with overlapping frames kept together"
    notes.append("The labels come almost wholly from one scene. It is checked on a part of itself, which flatters it.")
    labelled = np.flatnonzero(amounts)
    start = labelled[max(1, int(np.abs(amounts[labelled][::-1].cumsum()[::-1] / amounts.sum() - _HELD_OUT).argmin()))]
    return np.arange(len(blocks)) >= start, "the last part of the images"


def _even_windows(canvas: Canvas, side: int) -> list[Window]:
    across, down = (
        np.linspace(0, length, 1 + math.ceil(length / side)).astype(int).tolist()
        for length in (canvas.width, canvas.height)
    )
    return [
        Window(across[column], down[row], across[column + 1], down[row + 1])
        for row in range(len(down) - 1)
        for column in range(len(across) - 1)
    ]


def _scenes(blocks: Sequence[Block], sources: Sequence[Source]) -> Indices:
    """A number for each block, shared along a run of images that overlap on the ground or look alike."""
    first = {block.source: block for block in reversed(blocks)}
    order = sorted(first)
    alike = near_duplicates(np.stack([thumbnail_of(first[at].pixels[..., :3]) for at in order]), [0] * len(order))[0]
    scenes = {order[0]: 0}
    for at in range(1, len(order)):
        before, now = sources[order[at - 1]], sources[order[at]]
        if before.place and now.place and now.pixel_m:
            together = EARTH.inv(*before.place, *now.place)[2] < 0.9 * min(np.multiply(now.size, now.pixel_m))
        else:
            together = alike[at] == alike[at - 1]
        scenes[order[at]] = scenes[order[at - 1]] + (not together)
    return np.array([scenes[block.source] for block in blocks], np.intp)
