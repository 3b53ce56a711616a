"""Show every file to a pack's networks, and keep what they see in a journal."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import groupby, takewhile
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, get_args

from spoorkit.cameratrap.events import camera_folder
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Detection, Media
from spoorkit.core.options import Device, PrecisionChoice
from spoorkit.core.reporter import Advance, Reporter
from spoorkit.formats.files import sha256_of
from spoorkit.jobs.audit import Audit
from spoorkit.jobs.journal import FILE_CHANGED, Journal
from spoorkit.jobs.looking import Looking, Seen
from spoorkit.jobs.rounding import Rounding, RoundingCheck, sample_frames
from spoorkit.media.discover import is_video
from spoorkit.media.frames import FileEnd
from spoorkit.models.engines.base import Engine, Precision
from spoorkit.models.engines.choose import choose_engine
from spoorkit.models.evidence import Evidence, Frame
from spoorkit.models.home import key_of
from spoorkit.models.labels import PackLabels
from spoorkit.models.looker import Looker, Plan
from spoorkit.models.precision import Drift, is_borderline

if TYPE_CHECKING:
    from spoorkit.jobs.cluster import Cluster

Answer = Callable[[Media, Evidence], Hashable]
Frames = dict[Media, set[int | None]]
_CPU_PRECISIONS = "int8", "bf16"
_BACKED_OFF = "no shortcuts"
_SHARED_OUT, _IN_A_STRETCH = 4, 60
"""Files in one job. Shortcuts work only within a job, so then it is long, and the same on one machine as on many."""


@dataclass(frozen=True)
class Survey:
    labels: PackLabels
    journal: Journal
    reporter: Reporter
    plan: Plan
    precision: PrecisionChoice = "auto"
    device: Device = "auto"
    video_interval_s: float | None = None
    known_boxes: Mapping[str, Sequence[Detection]] = field(default_factory=dict)
    """By file name, boxes that stand in for the detector."""
    tracking: bool = False
    audit: Audit | None = None
    """Makes the run a fast one."""
    cluster: str | None = None

    def run(self, files: Sequence[Media], answer: Answer) -> None:
        """Bring the journal up to date. A frame whose `answer` rounding could have changed is seen again in fp32."""
        if self.precision not in get_args(PrecisionChoice) or self.device not in get_args(Device):
            raise SpoorkitError(f"There is no precision '{self.precision}' on a device '{self.device}'.")
        if not files:
            return
        if self.audit:
            self.audit.has_backed_off = self.journal.is_marked(f"{_BACKED_OFF} {self._settings}")
        waiting = [media for media in files if not self._is_done(media)]
        if done := len(files) - len(waiting):
            self.reporter.say(f"{done:,} of {len(files):,} files were done by an earlier run.")
        sample = partial(sample_frames, files, self.video_interval_s)
        check = RoundingCheck(self.labels, self._engine, self.plan, partial(answer, files[0]), sample, self.reporter)
        rounding = check.choose(self.precision, fast=bool(self.audit))
        with ExitStack() as stack:
            cluster = None
            if self.cluster:
                from spoorkit.jobs.cluster import open_cluster

                opened = open_cluster(
                    self.cluster, self.labels.pack, rounding.int8.values(), self.device, self.reporter
                )
                cluster = stack.enter_context(opened)
            look = partial(self._look, rounding, cluster)
            if waiting:
                where = "on the cluster" if cluster else f"with {self._engine.name}"
                self.reporter.say(f"Running {self.labels.pack.id} in {rounding.precision}, {where}.")
                with self.reporter.task("Looking", len(files), "files", done) as advance:
                    look(waiting, rounding.precision, {}, advance)
            # After the first pass, not during it, so that only one copy of the networks is in memory at a time.
            if doubtful := self._doubtful(files, rounding.margins, answer):
                with self.reporter.task("Checking close calls in fp32", len(doubtful), "files") as advance:
                    look(list(doubtful), "fp32", doubtful, advance)
        if self.audit and self.audit.shortcuts + self.audit.audited:
            self.reporter.say(self.audit.in_words())

    def _doubtful(self, files: Sequence[Media], margins: Drift | None, answer: Answer) -> Frames:
        def is_doubtful(media: Media, frame: Frame) -> bool:
            evidence = frame.evidence
            if self.audit and evidence.shortcut:
                return not self.audit.allows_shortcuts
            # A track's answer is a vote of many frames, which rounding in one does not sway.
            if not margins or evidence.precision == "fp32" or (self.tracking and frame.number is not None):
                return False
            if self.audit and self.audit.must_find_people:
                return is_borderline(evidence, margins, self.audit.summarize_evidence)
            if self.audit:  # only the calls that could lose an animal are worth the time
                return self.audit.is_blank(evidence) and is_borderline(evidence, margins, self.audit.is_blank)
            return is_borderline(evidence, margins, partial(answer, media))

        doubtful: Frames = {}
        for media in files if margins or self.audit else ():
            if numbers := {frame.number for frame in self.journal.frames(media) if is_doubtful(media, frame)}:
                doubtful[media] = numbers
        return doubtful

    def _look(
        self,
        rounding: Rounding,
        cluster: Cluster | None,
        files: Sequence[Media],
        precision: Precision,
        only: Frames,
        advance: Advance,
    ) -> None:
        stamps: dict[Media, str] = {}
        statuses: dict[Media, object] = {}
        is_camera_trap = self.labels.pack.manifest.task == "cameratrap"
        has_shortcuts = bool(self.audit and self.audit.allows_shortcuts and not only and is_camera_trap)
        alone = not cluster and self._engine.streams == 1
        files_per_job = _IN_A_STRETCH if has_shortcuts or alone else _SHARED_OUT if cluster else 1

        def jobs() -> Iterator[Looking]:
            for own in _stretches(files, files_per_job):
                # Stamped before it is read, so that a file which is still being copied is seen again by the next run.
                statuses.update((media, _read_status(media)) for media in own)
                stamps.update((media, self._stamp(media)) for media in own)
                yield Looking(
                    files=own,
                    plan=self.plan,
                    video_interval_s=self.video_interval_s,
                    tracking=self.tracking,
                    thumbnails=is_camera_trap,
                    shortcuts=has_shortcuts and not (self.audit and self.audit.has_backed_off),
                    known_boxes={one.name: self.known_boxes[one.name] for one in own if one.name in self.known_boxes},
                    only={media: only[media] for media in own if media in only},
                    done={one: self.journal.frame_numbers(one, stamps[one]) for one in own if is_video(one.name)},
                )

        look = Looker(self.labels, self._engine, precision, rounding.int8)
        results: Iterable[Iterable[Seen | FileEnd]]
        with ThreadPoolExecutor(self._engine.streams, "look") as streams, ExitStack() as on_exit:
            # After Ctrl-C or an error, the executor would otherwise wait for every queued video.
            on_exit.callback((is_stopped := Event()).set)
            if cluster:
                results = (found for _, found in cluster.map(_all_of, jobs(), precision))
            elif alone:
                results = (job(look) for job in jobs())
            else:  # each stream has its own decoder, and keeps a frame waiting for the card
                run_job = partial(_run_until_stopped, look.loaded(), is_stopped)
                results = streams.map(run_job, jobs(), buffersize=2 * self._engine.streams)
            for item in (item for own in results for item in own):
                if isinstance(item, FileEnd):
                    stamp, error = stamps.pop(item.media), item.error
                    if statuses.pop(item.media) != _read_status(item.media):  # its frames may not be of that content
                        stamp, error = "", FILE_CHANGED
                    self.journal.finish(item.media, stamp, error)
                    advance(1)
                    continue
                self.journal.add_frame(item.media, stamps[item.media], item.capture, item.frame)
                if self.audit and not only:
                    self.audit.add(item.frame.evidence, item.shortcut)
                    if item.shortcut and self.audit.has_backed_off:
                        self.journal.mark(f"{_BACKED_OFF} {self._settings}")

    def _is_done(self, media: Media) -> bool:
        return self.journal.knows(media) and self.journal.is_done(media, self._stamp(media))

    def _stamp(self, media: Media) -> str:
        sampling = (self.video_interval_s, self.tracking) if is_video(media.name) else None
        key = key_of(self._settings, media.stamp, sampling, self.known_boxes.get(media.name))
        # The next card may have a file of the same name, size and modification time.
        with suppress(OSError, ValueError):  # a URL, or a file whose reader will report the cause
            if Path(media.location).is_file():
                return f"{key}:{sha256_of(Path(media.location))}"
        return key

    @cached_property
    def _settings(self) -> str:
        return key_of(self.labels.pack.manifest.hash, self.plan, self.precision, bool(self.audit))

    @cached_property
    def _engine(self) -> Engine:
        device = "cpu" if self.device == "auto" and self.precision in _CPU_PRECISIONS else self.device
        return choose_engine(device, self.labels.pack.graphs[-1], self.reporter)


def _read_status(media: Media) -> tuple[int, ...] | None:
    with suppress(OSError, ValueError):
        status = Path(media.location).stat()
        return status.st_dev, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def _all_of(job: Looking, look: Looker) -> list[Seen | FileEnd]:
    return list(job(look))


def _run_until_stopped(look: Looker, is_stopped: Event, job: Looking) -> list[Seen | FileEnd]:
    return [] if is_stopped.is_set() else list(takewhile(lambda _: not is_stopped.is_set(), job(look)))


def _stretches(files: Sequence[Media], most: int) -> Iterator[list[Media]]:
    for _, grouped in groupby(files, key=lambda media: camera_folder(media.name)):
        own = list(grouped)
        yield from (own[start : start + most] for start in range(0, len(own), most))
