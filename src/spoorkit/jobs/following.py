"""Run a pose pack through one video: on its one animal in every frame, or on each animal that passes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from spoorkit.core.boxes import Box
from spoorkit.core.errors import MediaError
from spoorkit.core.observations import Capture, Detection, Kind, Media, kind_of_name
from spoorkit.core.options import TRACKING_INTERVAL_S, Device
from spoorkit.core.poses import Poses
from spoorkit.core.reporter import Reporter
from spoorkit.gait.passes import Boxes, Pass, Passes
from spoorkit.individuals.photos import Described
from spoorkit.jobs.identifier import Identifier
from spoorkit.media.frames import Decoded, decode
from spoorkit.media.photo import Pixels
from spoorkit.media.video import EVERY_FRAME_S, frames_at
from spoorkit.models.classifier import subject_region
from spoorkit.models.detector import Detector
from spoorkit.models.engines.base import Engine
from spoorkit.models.engines.choose import choose_engine
from spoorkit.models.manifest import DetectorStage, PoseStage
from spoorkit.models.pack import Pack
from spoorkit.models.pose import SURE, Found, PoseFinder
from spoorkit.models.windows import as_xy

_DETECTOR_INTERVAL_S = 0.4
"""A detector costs many times what the pose network does, and a walking cow moves a quarter of its length."""
_CUT_ALREADY_S = 20.0
"""A video this short was most likely cut to one animal's pass."""
_GLIMPSE_S = 1.0
_FAINTEST_BOX, _WIDE_SEARCH_EVERY, _PORTRAITS = 0.1, 15, 4


@dataclass
class Followed:
    """One animal's stretch of a video."""

    video: Media
    capture: Capture
    start_s: float
    end_s: float
    frames: list[int] = field(default_factory=list)
    rows: list[np.typing.NDArray[np.float32]] = field(default_factory=list)
    portraits: list[Described] = field(default_factory=list)
    last: Found | None = None

    def add(self, frame: int, found: Found) -> None:
        self.frames.append(frame)
        self.rows.append(point_rows(found, self.capture))
        self.last = found

    def poses(self, points: tuple[str, ...]) -> Poses:
        values = np.array(self.rows, np.float64)
        return Poses(points, np.array(self.frames), values[..., :2], values[..., 2], self.capture.frame_rate)


def point_rows(found: Found, capture: Capture) -> np.typing.NDArray[np.float32]:
    """Each point's x, y and confidence. As in DeepLabCut, a point that is out of view still has a place in it."""
    xy = as_xy(found.places).clip(0, (capture.width - 1, capture.height - 1))
    return np.column_stack([xy, found.confidence]).astype(np.float32)


@dataclass
class Follower:
    pack: Pack
    detector_pack: Pack | None
    identifier: Identifier | None
    device: Device
    reporter: Reporter
    failures: dict[str, str] = field(default_factory=dict)

    @cached_property
    def finder(self) -> PoseFinder:
        return PoseFinder.of(self.pack, self._engine)

    @cached_property
    def detector(self) -> Detector | None:
        pack = self.detector_pack or self.pack
        if not (self.detector_pack or pack.stages(DetectorStage)):
            return None
        stage = pack.stage(DetectorStage)
        return Detector(stage, self._engine.load(pack.folder / stage.graph, "fp32"))

    def in_photo(self, pixels: Pixels) -> Found:
        sure = self._boxes(pixels)[0] if self.detector else ()
        return self.finder.in_box(pixels, sure[0].box) if sure else self.finder.best(pixels)

    def one(self, video: Media) -> list[Followed]:
        """A row for every frame, however unsure. Nothing, if no frame can be read."""
        followed, box, earlier = None, None, None
        for _, number, pixels, capture, times_s in self._decoded(video, EVERY_FRAME_S, "Placing points in"):
            assert number is not None
            followed = followed or Followed(video, capture, 0.0, 0.0)
            wide = number % _WIDE_SEARCH_EVERY == 0
            if self.detector and wide:
                box = next((found.box for found in self._boxes(pixels)[0]), None)
            if box:
                found = self.finder.in_box(pixels, box, followed.last)
                box = self.finder.box_of(found, pixels) if found.score >= SURE else box
            else:
                gone = followed.last and earlier is not None and self.finder.has_left(followed.last, earlier, pixels)
                found = self.finder.best(pixels, None if gone else followed.last, wide)
            followed.add(number, found)
            followed.end_s, earlier = times_s[-1], pixels
            if wide and found.score >= SURE and len(followed.portraits) < 2 * _PORTRAITS:
                self._portray(followed, pixels, self.finder.box_of(found, pixels))
        return [followed] if followed else []

    def each(self, video: Media) -> list[Followed]:
        passes, capture = Passes(self._boxes), None
        interval_s = _DETECTOR_INTERVAL_S if self.detector else TRACKING_INTERVAL_S
        for _, number, pixels, capture, times_s in self._decoded(video, interval_s, "Finding animals in"):  # noqa: B007
            assert number is not None
            passes.add(number, times_s[-1], pixels)
        if capture is None:
            return []
        found = passes.finish()
        glimpses = all(one.end_s - one.start_s < _GLIMPSE_S for one in found)
        if glimpses and times_s[-1] <= _CUT_ALREADY_S and not self.detector:
            # Its points, each with its confidence, say more than a few scraps or "no animal" would.
            whole = [one for one in self.one(video) if np.mean(one.rows, axis=(0, 1))[2] >= SURE / 2]
            return whole or self._along(found, video, capture)
        return self._along(found, video, capture)

    def _along(self, passes: Sequence[Pass], video: Media, capture: Capture) -> list[Followed]:
        followed = {one: Followed(video, capture, one.start_s, one.end_s) for one in passes}
        present = defaultdict(list)
        for one in passes:
            for number in one.frames:
                present[number].append(one)
        # An error was recorded on the first reading, which got at least this far.
        with (
            suppress(MediaError),
            self.reporter.task(f"Placing points in {video.name}", len(present), "frames") as advance,
        ):
            for number, pixels in frames_at(video.location, present) if present else ():
                for one in present[number]:
                    box, own = one.box_at(number), followed[one]
                    own.add(number, self.finder.in_box(pixels, box, own.last))
                    if len(own.frames) * (_PORTRAITS + 1) > (len(own.portraits) + 1) * len(one.frames):
                        self._portray(own, pixels, box)
                advance(1)
        return [own for own in followed.values() if own.frames]

    def _portray(self, followed: Followed, pixels: Pixels, box: Box) -> None:
        if self.identifier and box.clipped().area:
            # Cut out first, so that an identifier with a detector of its own, of faces say, looks at this animal.
            followed.portraits.append(self.identifier.describer(subject_region(pixels, box.clipped())))

    def _boxes(self, pixels: Pixels) -> Boxes:
        if self.detector is None:
            seen = self.finder.every(pixels, SURE / 2)
            found = [Detection("animal", one.score, self.finder.box_of(one, pixels)) for one in seen]
            return [one for one in found if one.confidence >= SURE], [one for one in found if one.confidence < SURE]
        trusts = self.detector.stage.trusts
        found = [one for one in self.detector(pixels) if kind_of_name(one.category) is Kind.ANIMAL]
        return [*filter(trusts, found)], [one for one in found if one.confidence >= _FAINTEST_BOX and not trusts(one)]

    def _decoded(self, video: Media, interval_s: float, doing: str) -> Iterator[Decoded]:
        with (
            self.reporter.task(f"{doing} {video.name}", None, "frames") as advance,
            closing(decode([video], interval_s, tracking=True)) as items,
        ):
            for item in items:
                if isinstance(item, Decoded):
                    yield item
                    advance(len(item.times_s))
                elif item.error:
                    self.failures[video.name] = item.error

    @cached_property
    def _engine(self) -> Engine:
        return choose_engine(self.device, self.pack.folder / self.pack.stage(PoseStage).graph, self.reporter)
