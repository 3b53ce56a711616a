"""Write H.264 in MP4, which every browser plays, keeping each frame's own time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av

from spoorkit.media.photo import Pixels

_TICKS = Fraction(1, 1000)
_FRAGMENTED = {"movflags": "empty_moov", "frag_duration": "1000000", "flush_packets": "1"}


@contextmanager
def writing_mp4(target: Path, fragmented: bool = False) -> Iterator[Callable[[Pixels, float], None]]:
    """Gives `write(pixels, time_s)`. Nothing but the pixels goes into the file.

    A `fragmented` file is playable up to its last second or so even if the process is killed.
    """
    with av.open(f"file:{target}", "w", "mp4", _FRAGMENTED if fragmented else {"movflags": "faststart"}) as out:
        stream, last = out.add_stream("libx264", options={"preset": "ultrafast", "crf": "25"}), -1
        stream.time_base = stream.cctx.time_base = _TICKS

        def write(pixels: Pixels, time_s: float) -> None:
            nonlocal last
            if last < 0:
                stream.cctx.height, stream.cctx.width = (max(2, side // 2 * 2) for side in pixels.shape[:2])
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            last = max(last + 1, round(time_s / _TICKS))
            frame.pts, frame.time_base = last, _TICKS
            out.mux(stream.encode(frame))

        try:
            yield write
        finally:
            if last >= 0:
                out.mux(stream.encode())
