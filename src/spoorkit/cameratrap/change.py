"""Notice something in a frame that its burst and the camera's usual background lack.

A frame is compared with the neighbours that look most like it, which have the same light. An animal is one
patch that differs from all of them; wind and sun flecks differ a little everywhere.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from spoorkit.core.boxes import WHOLE_IMAGE, Box
from spoorkit.media.photo import Pixels, resized

Texture = NDArray[np.float32]

NEIGHBOURS = 30
"""How many frames on each side are candidates for comparison."""

_WIDTH, _HEIGHT = 128, 96
_BANNER_ROWS = 8  # the burned-in clock changes in every frame
_BANNER_CELLS, _LEAST_BANNER_CHANGE = 16, 10
_DARK_OFFSET = 8  # keeps sensor noise in black areas from being magnified
_LIGHTING_SIGMA, _PATCH_SIGMA = 5.0, 2.0
_REFERENCES = 8
_MASKED_DISTANCE = 0.5
_NOISE_FLOOR = 0.005
# How far the patch must stand above the rest of the frame. Without the burst's own frames, more has drifted.
_STANDS_OUT, _STANDS_OUT_OF_BACKGROUND = 2.7, 3.5
_SAME_PATCH = 0.8
_SMALLEST_SIGMA, _LEAST_CHANGE, _ANOTHER_SCENE = 1.2, 0.08, 0.1


class Change(NamedTuple):
    score: float
    """From 0 at the threshold towards 0.5, so that it ranks below every real answer."""
    box: Box


def make_thumbnail(pixels: Pixels) -> bytes:
    step = max(1, pixels.shape[1] // (4 * _WIDTH))  # sixteen samples a cell are enough, and far quicker
    small = cv2.resize(pixels[::step, ::step], (_WIDTH, _HEIGHT), interpolation=cv2.INTER_AREA)
    grey = cv2.cvtColor(small[_BANNER_ROWS:-_BANNER_ROWS], cv2.COLOR_RGB2GRAY)
    return cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()


def texture_of(thumbnail: bytes) -> Texture:
    """Local contrast, which exposure and broad lighting leave unchanged."""
    grey = np.asarray(cv2.imdecode(np.frombuffer(thumbnail, np.uint8), cv2.IMREAD_GRAYSCALE), np.float32)
    logs = np.log(grey + _DARK_OFFSET)
    return np.asarray(logs - cv2.GaussianBlur(logs, (0, 0), _LIGHTING_SIGMA), np.float32)


def find_change(frame: Texture, burst: Sequence[Texture], background: Sequence[Texture]) -> Change | None:
    """What stands out. An animal that keeps still through its burst stands out of the background alone."""
    if not burst and not background:
        return None
    others = [*burst, *background]
    distances = np.array([_distance(frame, other) for other in others])
    closest = np.argsort(distances, kind="stable")
    change = _standing_out(frame, [others[at] for at in closest[:_REFERENCES]], _STANDS_OUT)
    if change is None and burst and background:
        references = [others[at] for at in closest[closest >= len(burst)][:_REFERENCES]]
        change = _standing_out(frame, references, _STANDS_OUT_OF_BACKGROUND)
    return change


def changed_boxes(frame: Texture, other: Texture) -> list[Box]:
    """Every patch in which two frames of a burst differ, the strongest first."""
    difference = cv2.GaussianBlur(np.abs(frame - other), (0, 0), _SMALLEST_SIGMA)
    usual = float(np.median(difference))
    changed = difference > max(_LEAST_CHANGE, _STANDS_OUT_OF_BACKGROUND * usual)
    _, patches, extents, _ = cv2.connectedComponentsWithStats(changed.astype(np.uint8))
    strengths = np.bincount(patches.astype(np.intp).ravel(), difference.ravel())[1:]
    if not len(strengths) and usual > _ANOTHER_SCENE:
        return [WHOLE_IMAGE]
    return [_as_box(extents[1 + patch]) for patch in np.argsort(-strengths)]


def changed_banners(pixels: Pixels, other: Pixels) -> list[Box]:
    """The same for the top and bottom strips, which thumbnails leave out. A clock changes little of a cell."""
    share = _BANNER_ROWS / _HEIGHT
    rows = max(1, int(share * len(pixels)))
    boxes = []
    for top, strip in ((0.0, slice(0, rows, 4)), (1 - share, slice(-rows, None, 4))):
        ours, theirs = (resized(one[strip, ::4], _BANNER_CELLS, 1).mean((0, 2)) for one in (pixels, other))
        changed = np.flatnonzero(np.abs(ours - theirs - np.median(ours - theirs)) > _LEAST_BANNER_CHANGE)
        boxes += [Box(cell / _BANNER_CELLS, top, 1 / _BANNER_CELLS, share) for cell in changed.tolist()]
    return boxes


def _as_box(extent: NDArray[np.int32]) -> Box:
    x, y, width, height = map(int, extent[:4])
    return Box(x / _WIDTH, (y + _BANNER_ROWS) / _HEIGHT, width / _WIDTH, height / _HEIGHT)


def without(texture: Texture, boxes: Iterable[Box]) -> Texture:
    """A texture to compare others with: where its own animals stand, it says nothing about the background."""
    masked = texture.copy()
    for box in boxes:
        masked[_region(box, margin=2.5 * _LIGHTING_SIGMA)] = np.inf  # as far as the blur spreads it
    return masked


def still_there(frame: Texture, other: Texture, box: Box) -> bool:
    """Whether `frame` shows inside `box` what `other` shows there."""
    region = _region(box)
    ours, theirs = frame[region].ravel(), other[region].ravel()
    return ours.size >= 9 and bool(ours @ theirs > _SAME_PATCH * np.linalg.norm(ours) * np.linalg.norm(theirs))


def _region(box: Box, margin: float = 0) -> tuple[slice, slice]:
    def span(start: float, length: float) -> slice:
        return slice(max(0, round(start - margin)), max(0, round(start + length + margin)))

    return span(box.y * _HEIGHT - _BANNER_ROWS, box.height * _HEIGHT), span(box.x * _WIDTH, box.width * _WIDTH)


def _distance(frame: Texture, other: Texture) -> float:
    """In OpenCV, which is several times quicker at this than NumPy."""
    return float(cv2.sumElems(cv2.threshold(cv2.absdiff(frame, other), _MASKED_DISTANCE, 0, cv2.THRESH_TRUNC)[1])[0])


def _standing_out(frame: Texture, references: Sequence[Texture], threshold: float) -> Change | None:
    least = reduce(np.minimum, (cv2.absdiff(frame, other) for other in references))
    known = np.isfinite(least)
    if not known.any():
        return None
    unexplained = cv2.GaussianBlur(np.where(known, least, least[known].mean()), (0, 0), _PATCH_SIGMA)
    peak, usual = float(unexplained.max()), float(np.percentile(unexplained, 90))
    contrast = peak / (usual + _NOISE_FLOOR)
    if contrast <= threshold:
        return None
    _, patches, extents, _ = cv2.connectedComponentsWithStats((unexplained > (peak + 2 * usual) / 3).astype(np.uint8))
    return Change((1 - threshold / contrast) / 2, _as_box(extents[int(patches.flat[unexplained.argmax()])]))
