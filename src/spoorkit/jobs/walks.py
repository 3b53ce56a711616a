"""Videos in, clips out: each passing animal's poses, with its name and time where they can be told."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import chain, count
from pathlib import Path, PurePosixPath

import numpy as np

from spoorkit.core.clock import offset_of, to_seconds
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Media
from spoorkit.core.options import DateOrder, Device
from spoorkit.core.poses import Clip
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.formats.files import safe_name
from spoorkit.formats.tag_reads import TagRead, read_tags
from spoorkit.gait.naming import animal_in_name, match_reads, time_in_name
from spoorkit.jobs.following import Followed, Follower
from spoorkit.jobs.identifier import Query, open_identifier
from spoorkit.media.discover import is_video
from spoorkit.models.manifest import PoseStage
from spoorkit.models.pack import Pack
from spoorkit.models.pose import SURE

_IDENTIFIED_FROM = 0.7


@dataclass(frozen=True)
class Walks:
    clips: list[Clip]
    failures: dict[str, str]
    """By the video's name. A video that is cut short can have clips too."""


def find_walks(
    videos: Sequence[Media],
    pack: Pack,
    *,
    detector: Pack | None = None,
    tags: Path | None = None,
    tag_offset_s: float | None = None,
    identifier: str | Path | None = None,
    date_order: DateOrder | None = None,
    device: Device = "auto",
    reporter: Reporter = SILENT,
) -> Walks:
    """A clip for each pass. Its animal comes from `tags`, or else from the pack `identifier`, or the file's name."""
    reads = read_tags(tags, date_order) if tags else []
    with following(pack, detector, identifier, device, reporter) as follower:
        clipper = Clipper(follower, videos)
        for video in videos:
            clipper.cut(video, each=True)
    return Walks(clipper.named(reads, tag_offset_s), follower.failures)


@contextmanager
def following(
    pack: Pack, detector: Pack | None, identifier: str | Path | None, device: Device, reporter: Reporter
) -> Iterator[Follower]:
    if not pack.stages(PoseStage):
        raise SpoorkitError(f"The pack '{pack.manifest.name}' places no keypoints. Make one with: spoorkit train pose")
    with ExitStack() as stack:
        opened = stack.enter_context(open_identifier(identifier, device, reporter)) if identifier else None
        if opened and not opened.takes_photos:
            raise SpoorkitError(f"The pack '{opened.pack.manifest.name}' was trained on measurements, not on photos.")
        yield Follower(pack, detector, opened, device, reporter)


@dataclass
class Clipper:
    """Gives each clip a name of its own, and keeps the clips, since tag reads are matched to all of them at once."""

    follower: Follower
    videos: Sequence[Media]
    clips: list[Clip] = field(default_factory=list)
    _spans: dict[int, tuple[datetime, float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._stems = Counter(PurePosixPath(video.name).stem.casefold() for video in self.videos)
        self._taken: set[str] = set()

    def reserve(self, names: Iterable[str]) -> None:
        self._taken |= {name.casefold() for name in names}

    def cut(self, video: Media, each: bool) -> list[Clip]:
        failures, first = self.follower.failures, len(self.clips)
        if not is_video(video.name):
            failures[video.name] = "the file is not a video"
            return []
        followed = self.follower.each(video) if each else self.follower.one(video)
        if not followed:
            failures.setdefault(video.name, "no animal was found; try --detector, or train on frames of this camera")
        for number, one in enumerate(followed, 1):
            self._add(one, number if len(followed) > 1 else None)
        return self.clips[first:]

    def named(self, reads: Sequence[TagRead], offset_s: float | None) -> list[Clip]:
        """The clips, with the animals of the reads that fit them."""
        clips, say = list(self.clips), self.follower.reporter.say
        if reads and len(self._spans) < len(clips):
            say(
                f"{len(clips) - len(self._spans):,} clips cannot be matched to tag reads: their videos do not say "
                "when they start. Put that in the file's name, as in walkway_2026-01-31_06-15-00.mp4."
            )
        if reads and self._spans:
            zoned = all(time.tzinfo for time, _ in chain(reads, self._spans.values()))
            passes = np.array([(at := _seconds(start, zoned), at + long_s) for start, long_s in self._spans.values()])
            matched = match_reads(passes, [(_seconds(time, zoned), animal) for time, animal in reads], offset_s)
            for at, animal in zip(self._spans, matched.animals, strict=True):
                clips[at] = replace(clips[at], animal=animal or clips[at].animal)
            if matched.offset_s is None:
                say("The tag reads do not fit the passes, so none is used. Check the dates, or give --tag-offset.")
            else:
                clock = f"the reader's clock is {matched.offset_s:+.1f} s from the camera's" if matched.offset_s else ""
                named = sum(map(bool, matched.animals))
                say(f"Tag reads name {named:,} of {len(clips):,} clips; {clock or 'the clocks are assumed to agree'}.")
            if matched.missed:
                say(f"Read during the filming, but matched to no clip: {', '.join(matched.missed)}.")
        return clips

    def _add(self, one: Followed, number: int | None) -> None:
        stem, poses = PurePosixPath(one.video.name).stem, one.poses(self.follower.finder.stage.points)
        # A recorder's file name has its start; the time inside is often that of a later copy.
        start = time_in_name(stem, to_the_second=True) or one.capture.captured_at
        if start:
            start += timedelta(seconds=one.start_s)
            self._spans[len(self.clips)] = start, one.end_s - one.start_s
        animal = self._identified(one) or ("" if number else animal_in_name(stem))
        name = self._name(one.video, number)
        self.clips.append(Clip(name, poses, animal, start or time_in_name(stem), one.video.location))
        if (sure := float(np.mean(poses.confidence >= SURE))) < 0.5:
            self.follower.reporter.say(f"{name}: the model is sure of only {sure:.0%} of the points.")

    def _identified(self, one: Followed) -> str:
        if not (self.follower.identifier and one.portraits):
            return ""
        candidates = self.follower.identifier.verdict(Query(one.video.name, one.portraits)).candidates
        return candidates[0].individual if candidates and candidates[0].score >= _IDENTIFIED_FROM else ""

    def _name(self, video: Media, number: int | None) -> str:
        path = PurePosixPath(video.name)
        stem = path.stem if self._stems[path.stem.casefold()] < 2 else "-".join(path.with_suffix("").parts)
        wanted = safe_name(stem) + f"-{number or 0:02}" * bool(number)
        names = chain([wanted], (f"{wanted} ({copy})" for copy in count(2)))
        self._taken.add((name := next(name for name in names if name.casefold() not in self._taken)).casefold())
        return name


def _seconds(time: datetime, zoned: bool) -> float:
    """By the clock's own face, unless every time has an offset."""
    return to_seconds(time) + time.microsecond / 1e6 - ((offset_of(time) or 0) if zoned else 0)
