"""Keep a pack's networks loaded, and say what is in files as they come."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from spoorkit.cameratrap.camera import Interpreter
from spoorkit.cameratrap.change import make_thumbnail
from spoorkit.cameratrap.events import camera_folder
from spoorkit.cameratrap.geofence import Geofence, add_missing_ranges
from spoorkit.cameratrap.place import Place
from spoorkit.core.boxes import WHOLE_IMAGE
from spoorkit.core.errors import MediaError, SpoorkitError
from spoorkit.core.limits import MAX_FINDINGS
from spoorkit.core.observations import Capture, Kind, Media, MediaResult, Observation, main_answer
from spoorkit.core.options import VIDEO_INTERVAL_S
from spoorkit.core.reporter import Reporter
from spoorkit.core.taxon import ANIMAL, Taxon
from spoorkit.formats.device_messages import IDENTIFIER, Finding, Match, Report
from spoorkit.formats.scratch import open_scratch_directory
from spoorkit.individuals.matching import Verdict
from spoorkit.individuals.photos import Described, Describer
from spoorkit.jobs.identifier import Identifier, Query, open_identifier
from spoorkit.jobs.rules import answers_of
from spoorkit.media.frames import Decoded, decode, read_still
from spoorkit.media.photo import jpeg
from spoorkit.models.answers import PlainAnswers
from spoorkit.models.engines.choose import choose_engine
from spoorkit.models.engines.sparing import SparingEngine
from spoorkit.models.evidence import FileEvidence, Frame
from spoorkit.models.labels import PackLabels
from spoorkit.models.looker import Looker, Plan
from spoorkit.models.pack import Pack

_PREVIEW_QUALITY = 70
_FRAMES_TO_IDENTIFY, _BACKGROUND_FILES = 12, 12


@dataclass(frozen=True)
class Examined:
    media: Media
    capture: Capture | None = None
    observations: Sequence[Observation] = ()
    error: str = ""
    model: str | None = None
    verdict: Verdict | None = None

    @property
    def is_blank(self) -> bool:
        return not self.error and {seen.kind for seen in self.observations} == {Kind.BLANK}

    def report(self, **facts: Any) -> Report:
        """`facts`, by the keys of the message, add to or replace what the file says about itself."""
        # Of a long video, the best of each label comes first, so that none is lost to the limit.
        best = {(seen.kind, seen.taxon): seen for seen in reversed(self.observations)}
        kept = [*dict.fromkeys([*reversed(best.values()), *self.observations])][:MAX_FINDINGS]
        capture = self.capture or Capture(0, 0)
        own: dict[str, Any] = {
            "width": capture.width,
            "height": capture.height,
            "captured_at": capture.captured_at,
            "position": capture.position,
            "frame_rate": capture.frame_rate,
            "truncated": capture.truncated,
        }
        if self.verdict:
            own["new_probability"] = self.verdict.new_probability
            own["matches"] = [Match(individual=one.individual, score=one.score) for one in self.verdict.candidates]
        return Report(
            **own | {"name": self.media.name, "model": self.model, "error": self.error} | facts,
            findings=[Finding.of(seen) for seen in sorted(kept, key=lambda seen: -seen.score)],
            frames=sorted({seen.frame for seen in kept if seen.frame is not None}),
        )

    def preview(self, pixels: int) -> bytes:
        """A small JPEG of the photo, or of the video's best frame; empty where there is none."""
        if not pixels or self.capture is None:
            return b""
        best = main_answer(self.observations).frame if self.observations else None
        frame = None if self.capture.frame_rate is None else best or 0
        try:
            return jpeg(read_still(self.media.location, frame, pixels), pixels, _PREVIEW_QUALITY)
        except MediaError:
            return b""


class Examiner(AbstractContextManager["Examiner"]):
    """With no pack, it reads only each file's size, time and position. It always runs in fp32.

    With `spare_memory`, an identifier's networks take turns in memory, which is slower.
    """

    def __init__(self, pack: Pack | None, place: Place, reporter: Reporter, spare_memory: bool = False) -> None:
        self.pack, self.model, self._stack = pack, pack.id if pack else None, ExitStack()
        self.is_closed = False
        self._identifier: Identifier | None = None
        self._look: Looker | None = None
        self._recent: dict[str, deque[FileEvidence]] = defaultdict(lambda: deque(maxlen=_BACKGROUND_FILES))
        if pack and pack.manifest.task == "identification":
            self._identifier = self._stack.enter_context(open_identifier(pack.folder, "auto", reporter))
            if not self._identifier.takes_photos:
                self._stack.close()
                raise SpoorkitError(f"The pack '{pack.manifest.name}' was trained on measurements, not on photos.")
            if spare_memory:
                engine = SparingEngine(choose_engine("auto", pack.graphs[-1], reporter))
                self._identifier.describer = Describer(PackLabels(pack), engine)
        elif pack:
            labels, self._fixed = PackLabels(pack), pack.manifest.task == "cameratrap"
            geofence = Geofence(add_missing_ranges(labels.ranges) if place.country else {})
            self._judge = answers_of(labels, geofence, place, "ensemble")
            self._look = Looker(labels, choose_engine("auto", pack.graphs[-1], reporter), "fp32")

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the networks."""
        self._stack.close()
        self._identifier, self._look, self.is_closed = None, None, True

    def __call__(self, files: Sequence[Media]) -> list[Examined]:
        """In the order given. A file that cannot be read gets an error; a pack that fails raises SpoorkitError."""
        if self._identifier:
            return [self._identify(self._identifier, media) for media in files]
        if self._look is None:
            return [self._only_read(media) for media in files]
        folders: dict[str, dict[Media, FileEvidence]] = defaultdict(dict)
        for file in self._evidence(self._look, files):
            folders[camera_folder(file.media.name)][file.media] = file
        results: dict[Media, MediaResult] = {}
        for folder, new in folders.items():
            # The last few files are their background, and may be the start of their burst.
            every = {file.media: file for file in self._recent[folder]} | new
            interpret = Interpreter(self._judge, every.__getitem__, smoothing=self._fixed, fixed_camera=self._fixed)
            results |= {result.media: result for result in interpret(folder, every)}
            self._recent[folder].extend(file for file in new.values() if len(file.frames) == 1)
        return [
            Examined(media, results[media].capture, results[media].observations, results[media].error, self.model)
            for media in files
        ]

    def forget(self) -> None:
        """The next files are not from the camera of the last."""
        self._recent.clear()

    def try_out(self) -> None:
        """Run every network, on noise. Raises whatever a real photo would."""
        pixels = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
        if self._look and self._look.classifiers:  # which a picture with no animal in it would never reach
            self._look.rank(pixels, WHOLE_IMAGE, Plan())
        with open_scratch_directory() as scratch:
            (path := scratch / "trial.jpg").write_bytes(jpeg(pixels, max(pixels.shape)))
            self([Media(path.name, str(path))])[0].report(sha256="0" * 64, size=0)

    def _evidence(self, look: Looker, files: Sequence[Media]) -> Iterator[FileEvidence]:
        frames: list[Frame] = []
        capture = None
        with closing(decode(files, VIDEO_INTERVAL_S)) as items:
            for item in items:
                if isinstance(item, Decoded):
                    thumbnail = make_thumbnail(item.pixels) if self._fixed else b""
                    frames.append(Frame(item.number, look(item.pixels, Plan()), thumbnail, item.times_s))
                    capture = item.capture
                else:
                    yield FileEvidence(item.media, capture, tuple(frames), item.error)
                    frames, capture = [], None

    def _identify(self, identifier: Identifier, media: Media) -> Examined:
        """A video's first frames are pooled, as one animal."""
        described: list[Described] = []
        found = Examined(media, model=self.model)
        with closing(decode([media], VIDEO_INTERVAL_S)) as items:
            for item in islice(items, _FRAMES_TO_IDENTIFY):
                if isinstance(item, Decoded):
                    described.append(identifier.describer(item.pixels))
                    found = replace(found, capture=item.capture)
                else:
                    found = replace(found, error=item.error)
        if not described:
            return found
        verdict = identifier.verdict(Query(media.name, described))
        if rankings := [one.species for one in described if one.species]:
            seen = PlainAnswers(identifier.pack).answer(max(rankings, key=lambda ranking: ranking.scores[0]))
        else:  # a pack for one species, which nothing here has checked
            name = verdict.candidates[0].species if verdict.candidates else ""
            seen = Observation(Kind.ANIMAL, Taxon.named((), name) if name else ANIMAL, 1 - verdict.new_probability, "")
        frame = None if found.capture and found.capture.frame_rate is None else 0
        return replace(found, observations=[replace(seen, source=IDENTIFIER, frame=frame)], verdict=verdict)

    def _only_read(self, media: Media) -> Examined:
        with closing(decode([media], VIDEO_INTERVAL_S)) as items:
            first = next(items)
        return Examined(media, first.capture) if isinstance(first, Decoded) else Examined(media, error=first.error)
