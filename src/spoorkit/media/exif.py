"""Capture time, camera and position from EXIF. A value that is missing or senseless stays unknown."""

import re
import struct
from contextlib import suppress
from datetime import datetime
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from spoorkit.core.observations import Capture

_MAIN_TAGS = (Base.Make, Base.Model, Base.Orientation)
_PLACEHOLDER_SERIAL = re.compile(r"(?i)[0 .-]*|f+|0?12345678?9?0?|none|n/a|unknown")
_HYPERFIRE = b"\x01\xf1"
# Where each kind of Reconyx maker note keeps second, minute, hour, month, day and year, as 16-bit words.
_RECONYX_TIME_OFFSETS = {_HYPERFIRE: 22, b"RECONYXH2": 62}
# The byte range and encoding of the serial number in each kind of Reconyx maker note.
_RECONYX_SERIALS = {
    _HYPERFIRE: (slice(42, 72), "utf-16-le"),
    b"RECONYXH2": (slice(126, 156), "utf-16-le"),
    b"RECONYXUF": (slice(75, 90), "ascii"),
}


def read_tags(image: Image.Image, group: IFD | None = None) -> dict[int, Any]:
    """Empty where they are damaged, for which Pillow raises nearly any type. The picture may still be whole."""
    with suppress(Exception):
        exif = image.getexif()
        return exif.get_ifd(group) if group else {tag: exif.get(tag) for tag in _MAIN_TAGS}
    return {}


def read_capture(image: Image.Image, width: int, height: int) -> Capture:
    exif, details = read_tags(image), read_tags(image, IFD.Exif)
    note = details.get(Base.MakerNote)
    note = note if isinstance(note, bytes) else b""
    serial = details.get(Base.BodySerialNumber)
    for signature, (byte_range, encoding) in _RECONYX_SERIALS.items():
        if note.startswith(signature):
            serial = _text(note[byte_range].decode(encoding, "ignore")) or serial
    names = (_text(name) for name in (exif.get(Base.Make), exif.get(Base.Model), serial))
    # The plain DateTime tag is left out: it is when the file was last edited.
    captured_at = (
        parse_time(details.get(Base.DateTimeOriginal), details.get(Base.OffsetTimeOriginal))
        or reconyx_time(note)
        or parse_time(details.get(Base.DateTimeDigitized), details.get(Base.OffsetTimeDigitized))
    )
    position = _position(read_tags(image, IFD.GPSInfo))
    camera = " ".join(filter(None, names))
    # A camera that has no serial number may write a placeholder, which its whole model shares.
    serial_number = "" if _PLACEHOLDER_SERIAL.fullmatch(_text(serial)) else _text(serial)
    return Capture(width, height, captured_at, camera, position=position, serial_number=serial_number)


def parse_time(stamp: object, offset: object = None) -> datetime | None:
    """Read a year-first time with any separators, and its `+HH:MM` offset if there is one."""
    parts = re.match(r"(\d{4})\D+(\d\d?)\D+(\d\d?)\D+(\d\d?)\D+(\d\d?)\D+(\d\d?)", _text(stamp))
    local = _valid_time(*map(int, parts.groups())) if parts else None
    if local and re.fullmatch(r"[+-]\d\d:?\d\d", _text(offset)):
        with suppress(ValueError):
            return datetime.fromisoformat(local.isoformat() + _text(offset))
    return local


def reconyx_time(note: bytes) -> datetime | None:
    for signature, offset in _RECONYX_TIME_OFFSETS.items():
        if note.startswith(signature) and len(note) >= offset + 12:
            second, minute, hour, month, day, year = struct.unpack_from("<6H", note, offset)
            return _valid_time(year, month, day, hour, minute, second)
    return None


def _valid_time(year: int, month: int, day: int, hour: int, minute: int, second: int) -> datetime | None:
    try:
        # 1904 and 1970 are what an unset clock field decodes to.
        return datetime(year, month, day, hour, minute, second) if 1970 < year < 9999 else None
    except ValueError:
        return None


def _position(gps: dict[int, Any]) -> tuple[float, float] | None:
    def degrees(value: GPS, side: GPS) -> float:
        size = sum(float(part) / 60**place for place, part in enumerate(gps[value]))
        return -size if _text(gps[side]).upper() in ("S", "W") else size

    try:
        latitude = degrees(GPS.GPSLatitude, GPS.GPSLatitudeRef)
        longitude = degrees(GPS.GPSLongitude, GPS.GPSLongitudeRef)
    except KeyError, TypeError, ValueError, ZeroDivisionError:
        return None
    # Cameras with no fix write zeros.
    return (latitude, longitude) if abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude) else None


def _text(value: object) -> str:
    return value.split("\x00")[0].strip() if isinstance(value, str) else ""
