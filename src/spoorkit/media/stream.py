"""Sample a camera or a network stream as it plays."""

import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np

from spoorkit.core.errors import MediaError
from spoorkit.core.observations import Capture
from spoorkit.media.mp4 import writing_mp4
from spoorkit.media.photo import Pixels, check_pixels
from spoorkit.media.video import Sample, timed_frames, upright

# No `file`, so that a playlist from the network cannot open the user's own files.
_OPTIONS = {"protocol_whitelist": "http,https,tcp,tls,udp,rtp,rtsp,rtsps,rtmp,srt,crypto"}
_TIMEOUT_S = 15.0
_WAITING = 4
Timed = Generator[tuple[float, Callable[[], Pixels]]]


def sample_stream(source: str, interval_s: float, duration_s: float | None, record: Path | None) -> Generator[Sample]:
    """A frame every `interval_s`, or less often where the caller cannot keep up. `record` gets every frame.

    A stream that breaks off gives the frames that it had and then raises MediaError.
    """
    samples: queue.Queue[Sample | Exception | None] = queue.Queue(_WAITING)
    stop = threading.Event()

    def read() -> None:
        try:
            with ExitStack() as stack:
                frames = stack.enter_context(closing(_camera(source) if source.startswith("camera:") else _url(source)))
                write = stack.enter_context(writing_mp4(record, fragmented=True)) if record else None
                for sample in _sample(frames, interval_s, duration_s, write, samples.full, stop):
                    samples.put(sample)
            samples.put(None)
        except Exception as error:  # raised again in the caller's thread
            samples.put(error)

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        while (item := samples.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        stop.set()
        while reader.is_alive():  # it must finish the recording
            with suppress(queue.Empty):
                samples.get(timeout=0.05)


def _sample(
    frames: Timed,
    interval_s: float,
    duration_s: float | None,
    write: Callable[[Pixels, float], None] | None,
    is_behind: Callable[[], bool],
    stop: threading.Event,
) -> Iterator[Sample]:
    times: list[float] = []
    due_s, number, started, started_at = 0.0, -1, 0.0, None
    for number, (time_s, pixels) in enumerate(frames):
        if stop.is_set() or (duration_s is not None and time_s >= duration_s):
            return
        if number == 0:
            started, started_at = time.monotonic(), datetime.now().astimezone().replace(microsecond=0)
        times.append(time_s)
        if write:
            write(pixels(), time_s)
        # A source that runs ahead of the clock is a recording, which can wait for us.
        if time_s >= due_s and not (is_behind() and time_s <= time.monotonic() - started):
            image, due_s = pixels(), time_s + interval_s - 1e-6
            rate = number / time_s if time_s else 1 / interval_s
            yield Sample(
                number, image, Capture(image.shape[1], image.shape[0], started_at, frame_rate=rate), tuple(times)
            )
            times = []
    if number < 0:
        raise MediaError("the stream gave no frames")


def _url(source: str) -> Timed:
    is_rtsp = source.lower().startswith("rtsp")  # PyAV warns about an option that the demuxer does not use
    options = _OPTIONS | {"rtsp_transport": "tcp"} if is_rtsp else _OPTIONS
    try:
        with av.open(source, container_options=options, timeout=_TIMEOUT_S) as container:
            if not container.streams.video:
                raise MediaError("the stream holds no video")
            for time_s, frame in timed_frames(container):
                check_pixels(frame.width, frame.height)
                yield time_s, partial(upright, frame)
    except (av.FFmpegError, OSError) as error:  # its full message holds the address, and any password in it
        raise MediaError(f"the stream cannot be read: {error.strerror}") from None


def _camera(source: str) -> Timed:
    camera, started = cv2.VideoCapture(int(source.removeprefix("camera:"))), None
    try:
        while camera.isOpened() and (read := camera.read())[0]:
            started = started or time.monotonic()
            yield time.monotonic() - started, partial(np.ascontiguousarray, read[1][..., ::-1])
        raise MediaError(
            "the camera stopped" if started else "the camera cannot be opened. Is it plugged in, and free?"
        )
    finally:
        camera.release()
