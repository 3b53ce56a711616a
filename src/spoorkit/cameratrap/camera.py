"""From the evidence of one folder's files to their results, using what the files show together."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import groupby, islice
from operator import itemgetter

from spoorkit.cameratrap.change import NEIGHBOURS, Texture, find_change, still_there, texture_of, without
from spoorkit.cameratrap.events import group_events, split_by_camera
from spoorkit.cameratrap.repeats import repeated_boxes
from spoorkit.cameratrap.smoothing import smooth
from spoorkit.core.boxes import Box
from spoorkit.core.observations import Capture, Detection, Kind, Media, MediaResult, Observation
from spoorkit.core.options import EVENT_GAP_S
from spoorkit.core.taxon import ANIMAL, BLANK
from spoorkit.models.answers import Answers
from spoorkit.models.evidence import FileEvidence, Frame, Ranking


@dataclass
class _Shot:
    """A frame with its answers so far; a file that could not be read has one with no frame."""

    file: FileEvidence
    frame: Frame | None
    event: int
    answers: list[Observation]

    @cached_property
    def texture(self) -> Texture:
        assert self.frame
        return texture_of(self.frame.thumbnail)

    @cached_property
    def found(self) -> list[tuple[Observation, Detection]]:
        """The boxes that are known to hold something."""
        return [(seen, seen.detection) for seen in self.answers if seen.is_solid and seen.detection]

    @cached_property
    def scenery(self) -> Texture:
        return without(self.texture, (detection.box for _, detection in self.found))

    @property
    def size(self) -> tuple[int, int] | None:
        return (self.file.capture.width, self.file.capture.height) if self.file.capture and self.frame else None

    def ranking_of(self, seen: Observation) -> Ranking | None:
        if self.frame is None or seen.detection not in self.frame.evidence.detections:
            return None
        return self.frame.evidence.rankings.get(self.frame.evidence.detections.index(seen.detection))


@dataclass(frozen=True)
class Interpreter:
    judge: Answers
    load: Callable[[Media], FileEvidence]
    """Called three times for each file, so that only a frame and its neighbours are ever in memory."""
    event_gap_s: float = EVENT_GAP_S
    smoothing: bool = True
    min_score: float = 0.0
    fixed_camera: bool = True
    """Whether the files share a background, against which rocks and missed animals show."""

    def __call__(self, folder: str, files: Iterable[Media]) -> Iterator[MediaResult]:
        """Results by camera, then in time order, with undated files last."""
        captures: list[tuple[Media, str, datetime | None]] = []
        boxes: dict[Media, list[Box]] = {}
        for media in files:
            file = self.load(media)
            capture = file.capture or Capture(0, 0)
            captures.append((media, capture.camera, capture.captured_at))
            found = (detection for frame in file.frames for detection in frame.evidence.detections)
            boxes[media] = [detection.box for detection in found if self.judge.trusts(detection)]
        for model, camera_captures in split_by_camera(captures, itemgetter(1)).items():
            timed = [(media, captured_at) for media, _, captured_at in camera_captures]
            repeats = repeated_boxes([boxes.pop(media) for media, _ in timed]) if self.fixed_camera else set()
            shots = self._shots(group_events(timed, self.event_gap_s), repeats)
            for _, event in groupby(_second_look(shots) if self.fixed_camera else shots, key=lambda shot: shot.event):
                yield from self._results(event, f"{folder} ({model})" if model else folder)

    def _shots(self, events: Sequence[Sequence[Media]], repeats: set[Box]) -> Iterator[_Shot]:
        for number, event in enumerate(events):
            for file in map(self.load, event):
                if not file.frames:
                    yield _Shot(file, None, number, [])
                for frame in file.frames:
                    answers = [
                        replace(
                            seen, frame=frame.number, repeated=bool(seen.detection and seen.detection.box in repeats)
                        )
                        for seen in self.judge(frame.evidence)
                    ]
                    yield _Shot(file, frame, number, answers)

    def _results(self, event: Iterable[_Shot], camera: str) -> Iterator[MediaResult]:
        # Only the answers are kept until the event ends. Its frames are loaded again, one file at a time.
        answers: list[Observation] = []
        rankings: list[Ranking | None] = []
        answer_counts: Counter[Media] = Counter()
        for shot in event:
            answers += shot.answers
            rankings += map(shot.ranking_of, shot.answers)
            answer_counts[shot.file.media] += len(shot.answers)
        remaining = iter(smooth(list(zip(answers, rankings, strict=True))) if self.smoothing else answers)
        first_file = next(iter(answer_counts)).name
        for media, answer_count in answer_counts.items():
            file = self.load(media)
            kept = self._worth_reporting(list(islice(remaining, answer_count)), bool(file.error))
            reported = {(seen.frame, seen.detection) for seen in kept}
            weak = [
                Observation(
                    Kind.UNKNOWN, self.judge.taxon_of(found.category), found.confidence, "detector", found, frame.number
                )
                for frame in file.frames
                for found in frame.evidence.detections
                if (frame.number, found) not in reported
            ]
            frames = tuple(frame.number for frame in file.frames if frame.number is not None)
            yield MediaResult(
                file.media, file.capture, tuple(kept), file.error, camera, first_file, frames, tuple(weak)
            )

    def _worth_reporting(self, answers: list[Observation], damaged: bool) -> list[Observation]:
        answers = sorted(answers, key=lambda seen: -seen.score)
        found = [seen for seen in answers if seen.kind is not Kind.BLANK]
        if not found:  # the lost part of a damaged video may have held the animal
            return [] if damaged else [replace(answers[-1], frame=None)]
        sure = [seen for seen in found if seen.score >= self.min_score or seen.kind is Kind.HUMAN]
        return sure or [replace(found[0], kind=Kind.UNKNOWN)]


def _second_look(shots: Iterator[_Shot]) -> Iterator[_Shot]:
    """Turn `blank` into `unknown` where the frames on either side show that something is there."""
    before: deque[_Shot] = deque(maxlen=NEIGHBOURS)
    after = deque(islice(shots, NEIGHBOURS))
    while after:
        shot = after.popleft()
        after.extend(islice(shots, 1))
        if shot.frame and shot.answers[0].kind is Kind.BLANK:
            others = [other for other in (*before, *after) if other.size == shot.size]
            if missed := _missed(shot, others):
                shot.answers = [replace(missed, frame=shot.frame.number)]
        before.append(shot)
        yield shot


def _missed(shot: _Shot, others: Sequence[_Shot]) -> Observation | None:
    if shot.file.capture and shot.file.capture.truncated:  # the lost part may have held the animal
        return Observation(Kind.UNKNOWN, BLANK, shot.answers[0].score / 2, "truncated")
    burst = [other for other in others if other.event == shot.event]
    for other in burst:
        for seen, detection in other.found:
            if still_there(shot.texture, other.texture, detection.box):
                return Observation(Kind.UNKNOWN, seen.taxon, seen.score / 2, "burst", replace(detection, confidence=0))
    background = [other.scenery for other in others if other.event != shot.event]
    if change := find_change(shot.texture, [other.scenery for other in burst], background):
        # It is still sent for review, but a classifier that knows this camera's blanks has the better guess.
        judged = shot.frame and shot.frame.evidence.whole_image
        guess = BLANK if judged and judged.calibrated and judged.familiar else ANIMAL
        return Observation(Kind.UNKNOWN, guess, change.score, "change", Detection("animal", 0.0, change.box))
    return None
