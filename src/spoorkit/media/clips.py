"""Short videos cut from a long one, each following its animal."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from spoorkit.core.errors import MediaError
from spoorkit.formats.files import replacing
from spoorkit.media.mp4 import writing_mp4
from spoorkit.media.photo import Pixels
from spoorkit.media.video import open_video, timed_frames, upright


class Cut(NamedTuple):
    target: Path
    frames: range
    draw: Callable[[int, Pixels], Pixels]
    """From a numbered frame, which it leaves as it is, to the clip's."""


def write_cuts(source: str, cuts: Sequence[Cut]) -> None:
    """In one reading of the video, with only the clips that overlap open at once."""
    waiting = sorted(cuts, key=lambda cut: -cut.frames.start)
    running: list[tuple[Cut, ExitStack, Callable[[Pixels, float], None], float]] = []
    with ExitStack() as every, suppress(MediaError), open_video(source) as container:  # damage is reported already
        for number, (time_s, frame) in enumerate(timed_frames(container)):
            while waiting and waiting[-1].frames.start <= number:
                cut, own = waiting.pop(), every.enter_context(ExitStack())
                running.append(
                    (cut, own, own.enter_context(writing_mp4(own.enter_context(replacing(cut.target)))), time_s)
                )
            if running:
                pixels = upright(frame)
            for cut, own, write, start_s in running:
                write(cut.draw(number, pixels), time_s - start_s)
                if number + 1 == cut.frames.stop:
                    own.close()
            running = [one for one in running if number + 1 < one[0].frames.stop]
            if not (waiting or running):
                return
