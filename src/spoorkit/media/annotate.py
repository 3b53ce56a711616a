"""Draw answers on a picture."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from spoorkit.core.observations import Kind, Observation
from spoorkit.formats.cells import tidy
from spoorkit.media.photo import Pixels
from spoorkit.media.text import render_text

# From the Okabe-Ito set, which stays distinct with colour blindness.
_COLOURS = {
    Kind.ANIMAL: "#f0e442",
    Kind.OBJECT: "#f0e442",
    Kind.HUMAN: "#56b4e9",
    Kind.VEHICLE: "#cc79a7",
    Kind.UNKNOWN: "#e69f00",
}
_POINT_COLOURS = ((240, 228, 66), (86, 180, 233), (230, 159, 0), (0, 158, 115), (204, 121, 167), (213, 94, 0))
_SUBPIXEL_BITS = 4


def annotate(pixels: Pixels, observations: Iterable[Observation]) -> Image.Image:
    image = Image.fromarray(pixels)
    draw = ImageDraw.Draw(image)
    size = max(11, max(image.size) // 60)
    margin = size // 4
    for seen in sorted(observations, key=lambda seen: seen.score):  # the best ends up on top
        colour = _COLOURS.get(seen.kind, "#dddddd")
        left = top = 0.0
        if seen.detection:
            x, y, width, height = seen.detection.box
            left, top = x * image.width, y * image.height
            corners = (left, top, left + width * image.width, top + height * image.height)
            draw.rectangle(corners, outline=colour, width=max(2, size // 7))
        mask = render_text(_caption(seen), size)
        text_width, text_height = mask.width + 2 * margin, max(size + 2 * margin, mask.height)
        left, top = max(0.0, min(left, image.width - text_width)), max(0.0, top - text_height)
        draw.rectangle((left, top, left + text_width, top + text_height), fill=colour)
        image.paste("black", (round(left + margin), round(top + (text_height - mask.height) / 2)), mask)
    return image


def _caption(seen: Observation) -> str:
    words = (
        f"#{seen.track}" if seen.track else "",
        tidy(seen.label) + ("?" if seen.kind is Kind.UNKNOWN else ""),
        f"{seen.score:.2f}" if seen.score else "",
        "(repeats)" if seen.repeated else "",
    )
    return " ".join(filter(None, words))


def draw_skeleton(
    pixels: Pixels,
    xy: NDArray[np.float64],
    sure: NDArray[np.bool_],
    bones: Sequence[tuple[int, int]],
    rings: bool = False,
) -> None:
    """In place. An unsure point is a small dot with no bones."""
    shown, size = np.isfinite(xy).all(axis=1), max(3.0, max(pixels.shape[:2]) / 200)
    places = (np.nan_to_num(xy).clip(-1e5, 1e5) * 2**_SUBPIXEL_BITS).round().astype(int).tolist()
    for start, end in bones:
        if (shown & sure)[[start, end]].all():
            cv2.line(
                pixels, places[start], places[end], (255, 255, 255), round(size / 2.5), cv2.LINE_AA, _SUBPIXEL_BITS
            )
    for at in np.flatnonzero(shown):
        radius = round(size * (2.2 if rings else 1 if sure[at] else 0.5) * 2**_SUBPIXEL_BITS)
        colour = _POINT_COLOURS[at % len(_POINT_COLOURS)]
        cv2.circle(pixels, places[at], radius, colour, 1 if rings else cv2.FILLED, cv2.LINE_AA, _SUBPIXEL_BITS)
