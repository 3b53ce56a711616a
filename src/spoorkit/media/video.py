"""Sample a video's frames by their timestamps."""

import math
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple, cast

import av
import numpy as np
from av.container import InputContainer

from spoorkit.core.errors import MediaError
from spoorkit.core.limits import MAX_SAMPLED_FRAMES, MAX_TRACKED_FRAMES
from spoorkit.core.observations import Capture
from spoorkit.formats.files import file_stamp
from spoorkit.media.exif import parse_time
from spoorkit.media.photo import Pixels, check_file, check_pixels

# Named, so that a playlist with a video's suffix cannot make FFmpeg open other files or the network.
_OPTIONS = {"format_whitelist": "avi,mov,matroska,asf,mpeg,mpegts,flv", "protocol_whitelist": "file"}
# Streams often end a little before the length in their header.
_SHORTFALL_S = 2.0
_SEEK_FROM = 30
EVERY_FRAME_S = 1e-7
"""An interval that passes over no frame."""


class Sample(NamedTuple):
    number: int
    pixels: Pixels
    capture: Capture
    times_s: tuple[float, ...]
    """This frame's time; for tracking, after those of the frames that were passed over."""


def sample_video(location: str, interval_s: float, tracking: bool = False) -> Iterator[Sample]:
    """The first frame of every `interval_s`, upright; for tracking, the very last frame too.

    A damaged video gives the frames that it has and then raises MediaError.
    """
    with open_video(location) as container:
        yield from _sample(container, interval_s, tracking)


def frames_at(location: str, numbers: Collection[int]) -> Iterator[tuple[int, Pixels]]:
    """Those of the numbered frames that the video has."""
    with open_video(location) as container:
        for number, frame in enumerate(islice(container.decode(video=0), max(numbers) + 1)):
            if number in numbers:
                yield number, upright(frame)


def frame_at(location: str, number: int) -> Pixels:
    """The frame that `frames_at` gives that number, if possible without decoding all those before it."""
    stamps = _timestamps(location, file_stamp(location)) if number >= _SEEK_FROM else []
    if number < len(stamps) and None not in stamps and len(set(stamps)) == len(stamps):
        wanted = sorted(cast(list[int], stamps))[number]
        with suppress(MediaError), open_video(location) as container:
            # AVI, ASF and MPEG count packets or guess, where these two record when each frame is shown.
            if container.format.name.startswith(("mov", "matroska")):
                container.seek(wanted, stream=container.streams.video[0])
                reached = (frame for frame in container.decode(video=0) if frame.pts is None or frame.pts >= wanted)
                if (frame := next(reached, None)) is not None and frame.pts == wanted:
                    return upright(frame)
    for _, pixels in list(frames_at(location, [number])):
        return pixels
    raise MediaError("the video has no such frame")


def count_frames(location: str) -> int:
    """Without decoding them."""
    return len(_timestamps(location, file_stamp(location)))


@lru_cache(4)
def _timestamps(location: str, stamp: object) -> list[int | None]:
    """`stamp` changes with the file, which keeps the cache true."""
    with open_video(location) as container:
        return [packet.pts for packet in container.demux(video=0) if packet.size and not packet.is_discard]


@contextmanager
def open_video(location: str) -> Iterator[InputContainer]:
    try:
        path = check_file(Path(location))
        with av.open(f"file:{path}", container_options=_OPTIONS) as container:
            if not container.streams.video or container.streams.video[0].cctx is None:
                raise MediaError("the file holds no video that can be decoded")
            check_pixels(container.streams.video[0].cctx.width, container.streams.video[0].cctx.height)
            yield container
    except (av.FFmpegError, OSError) as error:
        raise MediaError(f"the video is corrupt, or of a kind that is not read: {error.strerror}") from error


def upright(frame: av.VideoFrame) -> Pixels:
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)), np.uint8)


def timed_frames(container: InputContainer) -> Iterator[tuple[float, av.VideoFrame]]:
    """Each frame, with the seconds since the first by its own timestamp. Time never runs backwards."""
    rate, start_s, elapsed_s = _rate(container), None, 0.0
    for number, frame in enumerate(container.decode(video=0)):
        time_s = number / rate if frame.time is None else frame.time
        start_s = time_s if start_s is None else start_s
        elapsed_s = max(elapsed_s + 1e-6 * bool(number), time_s - start_s)
        yield elapsed_s, frame
    if start_s is None:
        raise MediaError("the video has no frames that can be decoded")


def _rate(container: InputContainer) -> float:
    return float(container.streams.video[0].average_rate or container.streams.video[0].guessed_rate or 30)


def _get_declared_duration_s(container: InputContainer) -> float:
    """Return the header's time from the first displayed frame to the end of the video, or 0 if it gives none."""
    stream = container.streams.video[0]
    time_base = float(stream.time_base or 0)
    duration_s = (stream.duration or 0) * time_base
    start_s = max(0.0, (stream.start_time or 0) * time_base)
    if container.format.name == "avi":  # FFmpeg scales a truncated AVI's duration down, but not its frame count
        return max(duration_s, stream.frames / _rate(container) - start_s)
    if container.format.name == "asf":  # its duration is the end time
        return duration_s - start_s
    if clock := re.fullmatch(r"(\d+):(\d\d):(\d\d(?:\.\d+)?)", stream.metadata.get("DURATION", "")):  # Matroska
        end_s = sum(float(part) * unit for part, unit in zip(clock.groups(), (3600, 60, 1), strict=True))
        return end_s - start_s
    # The frame count of an MP4 is not used: it includes the frames that an edit list hides.
    return duration_s


def _sample(container: InputContainer, interval_s: float, tracking: bool) -> Iterator[Sample]:
    rate, length_s = _rate(container), _get_declared_duration_s(container)
    limit = MAX_TRACKED_FRAMES if tracking else MAX_SAMPLED_FRAMES
    too_long = MediaError(f"the video is too long: the limit is {limit:,} sampled frames")
    if length_s * min(rate, 1 / interval_s) > limit:
        raise too_long
    captured_at, slot, taken = _capture_time(container), -1, 0
    times: list[float] = []

    def sample() -> Sample:
        pixels = upright(frame)
        capture = Capture(pixels.shape[1], pixels.shape[0], captured_at, frame_rate=rate)
        return Sample(number, pixels, capture, tuple(times if tracking else times[-1:]))

    for number, (elapsed_s, frame) in enumerate(timed_frames(container)):  # noqa: B007
        times.append(elapsed_s)
        if (reached := math.floor(elapsed_s / interval_s + 1e-6)) > slot:
            if (taken := taken + 1) > limit:  # its header gave no length, or a wrong one
                raise too_long
            yield sample()
            slot, times = reached, []
    if tracking and times:
        yield sample()
    elapsed_s += max(1 / rate, float((frame.duration or 0) * (frame.time_base or 0)))
    if elapsed_s < length_s - min(_SHORTFALL_S, length_s / 4):
        raise MediaError(f"the video is cut short: {elapsed_s:.0f} s of {length_s:.0f} s could be read")


def _capture_time(container: InputContainer) -> datetime | None:
    tags = container.metadata
    if stamp := tags.get("com.apple.quicktime.creationdate"):
        return parse_time(stamp, stamp[19:].lstrip(".0123456789").replace("Z", "+0000"))
    # The format says UTC. Phones keep to that; trail cameras know no zone and write their own clock.
    local = parse_time(tags.get("creation_time"))
    if local and any(re.match(r"com\.(android|apple)\.", tag) for tag in tags):
        return local.replace(tzinfo=UTC)
    return local
