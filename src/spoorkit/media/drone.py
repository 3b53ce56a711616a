"""Where a drone's camera was and how it pointed, from EXIF and the XMP that DJI, Autel, Parrot and others write."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from PIL.ExifTags import IFD, Base

from spoorkit.core.errors import MediaError
from spoorkit.core.observations import Capture
from spoorkit.media.exif import read_tags
from spoorkit.media.photo import open_photo

_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
_MM_IN_UNIT: dict[object, float] = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
_LOWEST_M = 2.0
# Makers write a tag as an attribute or as an element, under prefixes of their own, and not always as valid XML.
_XMP_TAG = re.compile(r"""\b(\w{1,40})\s{0,9}(?:=\s{0,9}["']|>)([^<>"']{1,100})""")


class Viewpoint(NamedTuple):
    latitude: float
    longitude: float
    height_m: float
    """Above the ground."""
    yaw: float
    """In degrees, clockwise from north."""
    pitch: float
    """In degrees: -90 is straight down."""
    roll: float
    focal_px: float


class MissingTagsError(Exception):
    """Says what the photo lacks."""


def read_viewpoint(location: str | Path, capture: Capture) -> Viewpoint:
    if capture.position is None:
        raise MissingTagsError("no GPS position")
    try:
        with open_photo(location) as image:
            tags, lens = _numbers(image.info.get("xmp")), read_tags(image, IFD.Exif)
    except OSError as error:
        raise MediaError(f"the photo cannot be read: {error}") from error
    pitch, yaw, roll = (
        tags.get(f"gimbal{angle}degree", tags.get(f"camera{angle}degree")) for angle in ("pitch", "yaw", "roll")
    )
    # The DJI Mini 2 writes 0 for all three angles, wherever its camera points.
    if pitch is None or yaw is None or not (pitch or yaw or roll):
        raise MissingTagsError("no gimbal angles")
    # A laser range is to the ground in view. The relative altitude is only above the place of take-off.
    ranged = tags.get("lrftargetdistance", 0) * math.sin(math.radians(-pitch))
    height = ranged if ranged >= _LOWEST_M else tags.get("abovegroundaltitude", tags.get("relativealtitude", 0))
    if height < _LOWEST_M:
        raise MissingTagsError("no height above the ground")
    return Viewpoint(*capture.position, height, yaw, pitch, roll or 0.0, _focal_px(lens, capture))


def _numbers(xmp: object) -> dict[str, float]:
    """By name, in lower case."""
    text = xmp.decode(errors="replace") if isinstance(xmp, bytes) else str(xmp)
    tags = {name.lower(): value.strip() for name, value in _XMP_TAG.findall(text) if value.strip()}
    if tags.get("lrfstatus") != "Normal":  # the laser was off, or had no echo
        tags.pop("lrftargetdistance", None)
    found = {}
    for name, value in tags.items():
        numerator, _, denominator = value.partition("/")  # Parrot writes XMP rationals
        with suppress(ValueError, ZeroDivisionError):
            if math.isfinite(number := float(numerator) / float(denominator or 1)):
                found[name] = number
    return found


def _focal_px(lens: dict[int, object], capture: Capture) -> float:
    def number(tag: Base) -> float:
        with suppress(ValueError, TypeError):
            return value if 0 < (value := float(str(lens.get(tag)))) < math.inf else 0.0
        return 0.0

    if equivalent := number(Base.FocalLengthIn35mmFilm):
        return equivalent / _FULL_FRAME_DIAGONAL_MM * math.hypot(capture.width, capture.height)
    per_mm = number(Base.FocalPlaneXResolution) / _MM_IN_UNIT.get(lens.get(Base.FocalPlaneResolutionUnit), 25.4)
    if focal := number(Base.FocalLength) * per_mm:
        # The resolution is the sensor's, and the photo may since have been made smaller.
        return focal * capture.width / (number(Base.ExifImageWidth) or capture.width)
    raise MissingTagsError("no focal length")
