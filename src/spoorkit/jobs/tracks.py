"""Follow animals through a surveyed video, or through a stream as it plays."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from spoorkit.core.errors import MediaError, SpoorkitError
from spoorkit.core.observations import Media, MediaResult, Observation
from spoorkit.core.reporter import Reporter
from spoorkit.jobs.journal import Journal
from spoorkit.media.discover import stream_name
from spoorkit.media.photo import Pixels
from spoorkit.models.answers import Answers
from spoorkit.models.evidence import Frame
from spoorkit.models.looker import Looker, Plan
from spoorkit.tracking.paths import Paths

_MIN_CHECKPOINT_INTERVAL_S, _CHEAP_CHECKPOINT_S = 2.0, 0.1
_MAX_CHECKPOINT_SHARE = 0.05
"""Each checkpoint rewrites the whole file, so the interval grows to keep checkpoints under this share of the time."""


def follow_video(media: Media, journal: Journal, answers: Answers, min_score: float, camera: str) -> MediaResult:
    file, paths = journal.load(media, with_frames=False), Paths(answers, min_score)
    last = -1
    for frame in journal.frames(media):
        paths.add(frame)
        last = frame.number or 0
    found = paths.finish(bool(file.error))
    return MediaResult(media, file.capture, found, file.error, camera, media.name, range(last + 1), every_frame=paths)


@contextmanager
def reserve_recording(directory: Path) -> Iterator[Path]:
    """Yield a new path for a stream's raw video. It is deleted on success only, as it is the only copy."""
    path = directory / f"recording-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}.mp4"
    yield path
    path.unlink(missing_ok=True)


def follow_stream(
    source: str,
    look: Looker,
    answers: Answers,
    min_score: float,
    interval_s: float,
    duration_s: float | None,
    recording: Path | None,
    reporter: Reporter,
    save_checkpoint: Callable[[MediaResult], None] | None,
    save_crops: Callable[[str, Pixels, Sequence[Observation]], None],
) -> MediaResult:
    """Track until the stream or `duration_s` ends, or Ctrl-C.

    `save_checkpoint` gets partial results at intervals. `save_crops` gets the stream's name, each frame that confirms
    tracks, and their boxes in it.
    """
    from spoorkit.media.stream import sample_stream

    media, paths = Media(str(stream_name(source)), str(recording)), Paths(answers, min_score)
    capture, error, last = None, "", -1
    checkpoint_due_at, checkpoint_duration_s = 0.0, 0.0

    def build_result(tracks: Paths) -> MediaResult:
        observations, frames = tracks.finish(bool(error)), range(last + 1)
        return MediaResult(media, capture, observations, error, media.name, media.name, frames, every_frame=tracks)

    reporter.say(f"Watching {media.name}. Ctrl-C stops it.")
    try:
        with closing(sample_stream(source, interval_s, duration_s, recording)) as samples:
            for last, pixels, capture, times_s in samples:  # noqa: B007
                new_tracks, now = paths.add(Frame(last, look(pixels, Plan()), b"", times_s)), time.monotonic()
                is_due = now >= checkpoint_due_at or (new_tracks and checkpoint_duration_s < _CHEAP_CHECKPOINT_S)
                if save_checkpoint and is_due:
                    with paths.open_snapshot() as snapshot:
                        save_checkpoint(build_result(snapshot))
                    checkpoint_duration_s = time.monotonic() - now
                    checkpoint_due_at = now + max(
                        _MIN_CHECKPOINT_INTERVAL_S, checkpoint_duration_s / _MAX_CHECKPOINT_SHARE
                    )
                for seen in new_tracks:
                    assert seen.track
                    detection = paths.get_current_detection(seen.track)
                    save_crops(media.name, pixels, [replace(seen, frame=last, detection=detection)])
                    reporter.say(f"{timedelta(seconds=round(times_s[-1]))}  track {seen.track}: {seen.label}")
    except MediaError as broken:
        error = str(broken)
    except KeyboardInterrupt:
        pass
    if capture is None:
        raise SpoorkitError(f"{media.name}: {error or 'stopped before the first frame'}")
    return build_result(paths)
