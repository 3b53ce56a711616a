"""Hashes that identify a media file and the picture in it."""

import hashlib
import io
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spoorkit.core.errors import MediaError
from spoorkit.core.limits import MAX_PHOTO_BYTES
from spoorkit.formats.files import sha256_of
from spoorkit.media.discover import is_video
from spoorkit.media.photo import check_pixels, open_photo

_JPEG_START, _JPEG_END, _START_OF_SCAN = b"\xff\xd8", b"\xff\xd9", 0xDA
_JPEG_SEGMENT = re.compile(rb"\xff+([^\xff\x00])(..)", re.DOTALL)
# The scan of a uniform frame repeats a few byte values. That of a scene has nearly all 256.
_MIN_DISTINCT_BYTES = 32
_SCAN_SAMPLE_BYTES = 512
_MIN_FLAT_SHARE = 0.9  # leaves room for a camera's logo and information bar
_SAMPLED_ROW_COUNT = 64
_FLAT_PREFIX = "flat:"


class Fingerprint(NamedTuple):
    sha256: str
    """Of the whole file."""
    picture_sha256: str | None
    """Of the image data alone, so metadata edits do not change it. None for a truncated picture."""
    byte_count: int


def is_flat_picture(picture_sha256: str | None) -> bool:
    """Whether the hash is of a nearly uniform picture, such as a black frame, which distinct captures can share."""
    return picture_sha256 is not None and picture_sha256.startswith(_FLAT_PREFIX)


def compute_fingerprint(location: str, name: str = "") -> Fingerprint:
    """Hash the file at `location`. Only a video's first frame is decoded, and a JPEG only if it may be flat.

    `name` gives the file type where `location` has no suffix, as in a media store.

    Raises:
        OSError: The file cannot be read.
    """
    path = Path(location)
    byte_count = path.stat().st_size
    if is_video(name or location):
        return Fingerprint(sha256_of(path), _hash_video_packets(location), byte_count)
    if byte_count > MAX_PHOTO_BYTES:
        return Fingerprint(sha256_of(path), None, byte_count)
    content = path.read_bytes()
    picture_sha256 = _hash_jpeg_scan(content) if content.startswith(_JPEG_START) else _hash_pixels(path)
    return Fingerprint(hashlib.sha256(content).hexdigest(), picture_sha256, len(content))


def hash_prefix(location: str, byte_count: int) -> str:
    """Return the SHA-256 of the first `byte_count` bytes of the file."""
    digest = hashlib.sha256()
    with Path(location).open("rb") as stream:
        while byte_count > 0 and (block := stream.read(min(byte_count, 2**20))):
            digest.update(block)
            byte_count -= len(block)
    return digest.hexdigest()


def _hash_jpeg_scan(content: bytes) -> str | None:
    """Hash from the first scan to the end marker. Metadata precedes the scan; padding and trailers follow the end."""
    offset = len(_JPEG_START)
    while segment := _JPEG_SEGMENT.match(content, offset):
        if segment[1][0] == _START_OF_SCAN:
            if (end := content.find(_JPEG_END, offset)) < 0:
                return None
            scan = memoryview(content)[offset:end]
            samples = (scan[len(scan) * quarter // 4 :][:_SCAN_SAMPLE_BYTES] for quarter in (1, 2, 3))
            is_repetitive = any(len(set(sample)) < _MIN_DISTINCT_BYTES for sample in samples)
            return _format_hash(hashlib.sha256(scan).hexdigest(), is_repetitive and _is_flat_jpeg(content))
        offset = segment.start(2) + max(2, int.from_bytes(segment[2]))
    return None


def _is_flat_jpeg(content: bytes) -> bool:
    with suppress(Exception), open_photo(io.BytesIO(content)) as image:  # Pillow raises nearly any type on damaged data
        check_pixels(*image.size)
        image.draft("L", (1, 1))
        return _is_flat(np.asarray(image))
    return True


def _hash_pixels(path: Path) -> str | None:
    with suppress(Exception), open_photo(path) as image:
        check_pixels(*image.size)
        pixels = np.asarray(image)
        return _format_hash(hashlib.sha256(pixels).hexdigest(), _is_flat(pixels))
    return None


def _hash_video_packets(location: str) -> str | None:
    from spoorkit.media.video import open_video  # PyAV is slow to load

    digest, is_flat = hashlib.sha256(), None
    with suppress(MediaError), open_video(location) as container:
        for packet in container.demux(video=0):
            digest.update(bytes(packet))
            if is_flat is None and (frames := packet.decode()):
                is_flat = _is_flat(frames[0].to_ndarray(format="gray"))
        return None if is_flat is None else _format_hash(digest.hexdigest(), is_flat)
    return None


def _is_flat(pixels: np.ndarray) -> bool:
    """Whether nearly all values of `pixels`, shape (height, width) or (height, width, bands), are their row's mode."""
    rows = pixels[:: max(1, len(pixels) // _SAMPLED_ROW_COUNT)]
    # A value that fills most of a row is its median.
    return bool(np.mean(rows == np.median(rows, axis=1, keepdims=True)) > _MIN_FLAT_SHARE)


def _format_hash(sha256: str, is_flat: bool) -> str:
    return _FLAT_PREFIX * is_flat + sha256
