"""Photos and videos as one stream of frames, decoded ahead of whoever uses them."""

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import NamedTuple

from spoorkit.core.errors import MediaError
from spoorkit.core.observations import Capture, Media
from spoorkit.media.discover import is_video
from spoorkit.media.photo import Pixels, read_photo
from spoorkit.media.remote import is_remote

_AHEAD = 3


class Decoded(NamedTuple):
    media: Media
    number: int | None
    """None for a photo."""
    pixels: Pixels
    capture: Capture
    times_s: tuple[float, ...] = ()


class FileEnd(NamedTuple):
    media: Media
    error: str


def read_still(location: str, video_frame: int | None, enough: int | None = None) -> Pixels:
    """A photo, or one frame of a video."""
    if video_frame is None:
        return read_photo(location, enough)[0]
    from spoorkit.media.video import frame_at

    return frame_at(location, video_frame)


def decode(
    files: Iterable[Media], video_interval_s: float | None, tracking: bool = False, enough: int | None = None
) -> Generator[Decoded | FileEnd]:
    """Each file's frames, then its FileEnd. With no interval, videos are refused as any non-photo is.

    `enough` is that of `read_photo`.
    """
    source = _decode(files, video_interval_s, tracking, enough)
    with ThreadPoolExecutor(1, "decode") as decoder:
        for item in decoder.map(lambda rest: next(rest, None), repeat(source), buffersize=_AHEAD):
            if item is None:
                return
            yield item


def _decode(
    files: Iterable[Media], video_interval_s: float | None, tracking: bool, enough: int | None
) -> Generator[Decoded | FileEnd]:
    for media in files:
        try:
            if video_interval_s is not None and is_video(media.name):
                if is_remote(media.location):
                    raise MediaError("videos cannot be read from a bucket; copy it to a folder")
                from spoorkit.media.video import sample_video  # FFmpeg is slow to load, and many cards need none

                yield from (
                    Decoded(media, *frame) for frame in sample_video(media.location, video_interval_s, tracking)
                )
            else:
                yield Decoded(media, None, *read_photo(media.location, enough))
        except MediaError as error:
            yield FileEnd(media, str(error))
        else:
            yield FileEnd(media, "")
