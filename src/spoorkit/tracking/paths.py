"""A video's tracks, with a box in every frame. The boxes wait on disk, so a long video costs no more memory."""

import sqlite3
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from heapq import merge
from typing import Self

import numpy as np

from spoorkit.core.boxes import Box
from spoorkit.core.observations import Detection, Kind, Observation, kind_of
from spoorkit.models.answers import Answers
from spoorkit.models.evidence import Frame
from spoorkit.tracking.tracker import Track, Tracker

_SCHEMA = """
CREATE TABLE boxes (id, frame, time_s, confidence, x, y, width, height, PRIMARY KEY (id, frame)) WITHOUT ROWID;
CREATE TABLE tracks (id INTEGER PRIMARY KEY, score);
"""
_FAINTEST, _BRIDGED_MISSES = 0.1, 3


class Paths:
    """Feed it the sampled frames in order, then `finish`. Iterating gives every row, the best track's first."""

    def __init__(self, answers: Answers, min_score: float = 0.0) -> None:
        self._answers, self._min_score, self._tracker = answers, min_score, Tracker()
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(_SCHEMA)
        weakref.finalize(self, self._db.close)
        self._recent: deque[tuple[int, float]] = deque()
        self._kept: dict[int, Observation] = {}
        self._numbers: dict[int, int] = {}
        self._best_left_out: Observation | None = None
        self._blank: Observation | None = None
        self._person: Observation | None = None

    def add(self, frame: Frame) -> list[Observation]:
        """Gives the tracks that this frame confirms, with their answers so far."""
        assert frame.number is not None
        time_s = frame.times_s[-1]
        self._recent.extend(enumerate(frame.times_s, frame.number + 1 - len(frame.times_s)))
        answers = *self._answers(frame.evidence), *self._answers.doubtful(frame.evidence)
        seen = [replace(one, frame=frame.number, time_s=time_s) for one in answers]
        answered = {one.detection for one in seen}
        for one in seen:
            if kind_of(one.taxon) is Kind.HUMAN:
                self._person = max(
                    self._person or one, one, key=lambda person: (person.kind is Kind.HUMAN, person.score)
                )
            if one.kind is Kind.BLANK:
                self._blank = min(self._blank or one, one, key=lambda blank: blank.score)
            elif one.detection is None:
                self._leave_out(one)
        faint = [box for box in frame.evidence.detections if box.confidence >= _FAINTEST and box not in answered]
        # Across a longer gap, nobody knows where the animal was.
        before = {one: (one.detection, one.time_s) for one in self._tracker.active if one.misses <= _BRIDGED_MISSES}
        for track in self._tracker.update(time_s, seen, faint):
            self._close(track)
        confirmed = []
        for track in self._tracker.active:
            if track.misses == 0:
                self._fill(track, *before.get(track, (track.detection, time_s)))
            if track.confirmed and track.id not in self._numbers:
                self._numbers[track.id] = len(self._numbers) + 1
                confirmed.append(replace(track.answer, track=self._numbers[track.id]))
        oldest = min((track.time_s for track in self._tracker.active), default=time_s)
        while self._recent and self._recent[0][1] <= oldest:
            self._recent.popleft()
        return confirmed

    def get_current_detection(self, track_number: int) -> Detection:
        """Return the latest box of the active track that `add` reported with this number."""
        return next(track.detection for track in self._tracker.active if self._numbers.get(track.id) == track_number)

    def finish(self, damaged: bool) -> tuple[Observation, ...]:
        """One answer for each track. A glimpse of a person is always kept, and any keeps a video from being blank."""
        for track in self._tracker.active:
            self._close(track)
        if any(seen.kind is Kind.HUMAN for seen in self._kept.values()):
            self._person = None
        if found := [*self._kept.values(), *filter(None, [self._person])]:
            return tuple(sorted(found, key=lambda seen: -seen.score))
        if self._best_left_out:
            return (replace(self._best_left_out, kind=Kind.UNKNOWN),)
        return () if damaged or not self._blank else (replace(self._blank, frame=None, time_s=None),)

    @contextmanager
    def open_snapshot(self) -> Iterator[Self]:
        """Yield a copy on which `finish` can be called while this one goes on. It is valid inside the block only."""
        snapshot = copy(self)
        snapshot._kept = dict(self._kept)
        self._db.commit()
        try:
            yield snapshot
        finally:
            self._db.rollback()

    def __bool__(self) -> bool:
        return bool(self._kept)

    def __iter__(self) -> Iterator[Observation]:
        rows = self._rows("ORDER BY score DESC, id, frame")
        return merge(rows, filter(None, [self._person]), key=lambda seen: -seen.score)

    def in_time_order(self) -> Iterator[Observation]:
        return self._rows("ORDER BY frame, id")

    def clearest(self, each: int) -> Iterator[Observation]:
        """For each track, the most confident box in each of `each` stretches of it, in time order."""
        stretches = (
            f"SELECT *, ntile({each:d}) OVER (PARTITION BY id ORDER BY frame) AS part FROM boxes WHERE confidence"
        )
        best = f"SELECT id, frame FROM (SELECT id, frame, max(confidence) FROM ({stretches}) GROUP BY id, part)"
        return self._rows(f"WHERE (id, frame) IN ({best}) ORDER BY frame, id")

    def _rows(self, clauses: str) -> Iterator[Observation]:
        for track, frame, time_s, confidence, *box in self._db.execute(
            f"SELECT boxes.* FROM boxes JOIN tracks USING (id) {clauses}"
        ):
            answer = self._kept[track]
            assert answer.detection
            detection = Detection(answer.detection.category, confidence, Box(*box))
            source = answer.source if confidence else "interpolated"
            yield replace(answer, detection=detection, frame=frame, time_s=time_s, source=source)

    def _fill(self, track: Track, last: Detection, last_s: float) -> None:
        """The new box, and straight lines in time back to the last one."""
        start, end = np.array(last.box), np.array(track.detection.box)
        *between, newest = self._recent
        rows = [
            (track.id, number, time_s, 0.0, *(start + (end - start) * (time_s - last_s) / (newest[1] - last_s)))
            for number, time_s in between
            if time_s > last_s
        ]
        rows.append((track.id, *newest, track.detection.confidence, *track.detection.box))
        self._db.executemany("REPLACE INTO boxes VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def _close(self, track: Track) -> None:
        answer = track.answer
        if track.confirmed and (answer.score >= self._min_score or answer.kind is Kind.HUMAN):
            self._kept[track.id] = replace(answer, track=self._numbers[track.id])
            self._db.execute("INSERT INTO tracks VALUES (?, ?)", (track.id, answer.score))
        else:
            self._leave_out(answer)
            self._db.execute("DELETE FROM boxes WHERE id = ?", (track.id,))

    def _leave_out(self, seen: Observation) -> None:
        self._best_left_out = max(self._best_left_out or seen, seen, key=lambda one: one.score)
