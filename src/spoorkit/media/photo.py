"""Read any photo as upright 8-bit RGB."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, UnidentifiedImageError
from PIL.ExifTags import Base

from spoorkit.core.errors import MediaError, SpoorkitError
from spoorkit.core.limits import MAX_PHOTO_BYTES, MAX_PIXELS
from spoorkit.core.observations import Capture
from spoorkit.media.discover import UNREAD_SUFFIXES, suffix_of
from spoorkit.media.exif import read_capture, read_tags
from spoorkit.media.heic import HeicFile, is_heif
from spoorkit.media.remote import fetch, is_remote, open_remote

Pixels = NDArray[np.uint8]

# Named, so that a stray file never reaches Pillow's EPS reader, which starts Ghostscript.
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "HEIC", "AVIF", "GIF")
_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")
# By EXIF orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)
_STRIP_PIXELS = 250_000
"""Small enough to stay in the CPU's cache."""
_LENIENCY = threading.Lock()
Image.register_open("HEIC", HeicFile, is_heif)
if Image.MAX_IMAGE_PIXELS:  # Pillow's own guard would refuse the largest photos that phones take
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # `check_pixels` follows


def check_file(path: Path, max_bytes: float = float("inf")) -> Path:
    if not path.is_file():
        raise MediaError("the file is missing, or is not an ordinary file")
    size = path.stat().st_size
    if size == 0:
        raise MediaError("the file is empty (0 bytes)")
    if size > max_bytes:
        raise MediaError(f"the file is too large: {size:,} bytes, and the limit is {max_bytes:,}")
    return path


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise MediaError(f"the image is too large: {width} x {height} pixels, and the limit is {MAX_PIXELS:,}")


def read_photo(location: str, enough: int | None = None) -> tuple[Pixels, Capture]:
    """With `enough`, a JPEG may be decoded at a smaller size, but never under that many pixels wide.

    The capture has the full size all the same.
    """
    if (suffix := suffix_of(location)) in UNREAD_SUFFIXES:  # many RAW files would open, as their thumbnail
        raise MediaError(f"{suffix[1:].upper()} files are not read. Export it as JPEG or TIFF")
    try:
        source = io.BytesIO(fetch(location)) if is_remote(location) else check_file(Path(location), MAX_PHOTO_BYTES)
        try:
            return _decode(source, enough, truncated=False)
        except OSError:
            # A battery that dies mid-write leaves a truncated file, and the top of it is still evidence.
            with _accepting_truncation():
                return _decode(source, enough, truncated=True)
    except SpoorkitError:
        raise
    except UnidentifiedImageError as error:
        raise MediaError("the file is corrupt, or is not a photo") from error
    except Image.DecompressionBombError as error:
        raise MediaError(f"the image is too large: the limit is {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # Pillow's decoders raise nearly any type on damaged data
        raise MediaError(f"the photo cannot be read: {error}") from error


def open_photo(source: str | Path | io.BytesIO) -> ImageFile.ImageFile:
    """With its tags read, but not its pixels. Text may be a URL."""
    is_url = isinstance(source, str) and is_remote(source)
    return Image.open(open_remote(str(source)) if is_url else source, formats=_FORMATS)


def read_header(location: str | Path) -> Capture | None:
    """What a photo says about itself, with its upright size, without decoding it. None if it cannot be opened."""
    with suppress(Exception), open_photo(location) as image:
        return _capture(image)
    return None


def stored_size(location: str | Path) -> tuple[tuple[int, int], int] | None:
    """The width and height before any EXIF rotation, and that rotation's number. None if it cannot be opened."""
    with suppress(Exception), open_photo(location) as image:
        return _stored_size(image), _orientation(image)
    return None


def resized(pixels: Pixels, width: int, height: int) -> Pixels:
    """Without the aliasing that sampling a large photo gives."""
    method = cv2.INTER_AREA if width * height < pixels.shape[0] * pixels.shape[1] / 2 else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=method), np.uint8)


def fitted(pixels: Pixels, long_side: int) -> Pixels:
    """Scaled, with its shape kept."""
    scale = long_side / max(pixels.shape[:2])
    return resized(pixels, max(1, round(pixels.shape[1] * scale)), max(1, round(pixels.shape[0] * scale)))


def jpeg(pixels: Pixels, long_side: int, quality: int = 85) -> bytes:
    """Made from the pixels alone, and never enlarged."""
    encoded = io.BytesIO()
    Image.fromarray(fitted(pixels, min(long_side, max(pixels.shape[:2])))).save(encoded, "JPEG", quality=quality)
    return encoded.getvalue()


def _decode(source: Path | io.BytesIO, enough: int | None, truncated: bool) -> tuple[Pixels, Capture]:
    with open_photo(source) as image:
        check_pixels(*image.size)
        if image.format in _ANIMATED and getattr(image, "is_animated", False):
            raise MediaError("it is an animation, and an animal could be in any frame. Convert it to MP4")
        if image.format == "PNG":
            image.load()  # reading its tags would decode it, and hide any damage
        capture = _capture(image)
        if enough:
            image.draft(None, (enough, 1))
        image.load()  # which turns a TIFF, and takes its tag away
        # ImageOps.exif_transpose would write the tags out again, and fail on any that are damaged.
        turn = _TURNS.get(_orientation(image))
        pixels = _as_rgb(image if turn is None else image.transpose(turn))
    return pixels, replace(capture, truncated=truncated)


def _capture(image: Image.Image) -> Capture:
    width, height = _stored_size(image)
    return read_capture(image, *((height, width) if _orientation(image) in _SIDEWAYS else (width, height)))


def _orientation(image: Image.Image) -> int:
    orientation = read_tags(image).get(Base.Orientation)
    return orientation if isinstance(orientation, int) else 1


def _stored_size(image: Image.Image) -> tuple[int, int]:
    """Of a TIFF alone, Pillow gives the upright size."""
    return image.size[::-1] if image.format == "TIFF" and _orientation(image) in _SIDEWAYS else image.size


@contextmanager
def _accepting_truncation() -> Iterator[None]:
    with _LENIENCY:  # Pillow has only this process-wide switch
        before, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, True
        try:
            yield
        finally:
            ImageFile.LOAD_TRUNCATED_IMAGES = before


def _as_rgb(image: Image.Image) -> Pixels:
    if image.mode.startswith(("I", "F")):
        # Pillow would clip these to 255. Sensors fill 10 to 16 of the bits, so scale by those in use.
        values = np.nan_to_num(np.asarray(image, np.float32)).clip(min=0)
        full_scale = 2 ** np.ceil(np.log2(max(float(values.max()), 1.0 if image.mode == "F" else 256.0)))
        image = Image.fromarray((values * (255.999 / full_scale)).astype(np.uint8))
    return _copy_pixels(image if image.mode == "RGB" else image.convert("RGB"))


def _copy_pixels(image: Image.Image) -> Pixels:
    """Return `np.asarray(image)` for an RGB image, without holding the GIL, which would stall other decoder threads."""
    width, height = image.size
    pixels, row_count = np.empty((height, width, 3), np.uint8), min(height, max(1, _STRIP_PIXELS // width))
    strip = np.empty((row_count, width, 4), np.uint8)
    view = Image.frombuffer("RGBX", (width, row_count), strip, "raw", "RGBX", 0, 1)
    for top in range(0, height, row_count):
        view.im.paste(image.im, (0, -top, width, height - top))  # `Image.paste` would write to a copy of the buffer
        cv2.cvtColor(strip[: height - top], cv2.COLOR_RGBA2RGB, pixels[top : top + row_count])
    return pixels
