"""Media, and what was observed in them, in Camtrap DP's words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Protocol

from spoorkit.core.boxes import Box
from spoorkit.core.taxon import BLANK, UNKNOWN, Taxon

PLAUSIBLE_BOX = 0.2


class Kind(StrEnum):
    ANIMAL = "animal"
    HUMAN = "human"
    VEHICLE = "vehicle"
    OBJECT = "object"
    BLANK = "blank"
    UNKNOWN = "unknown"
    ERROR = "error"


_KIND_NAMES = {
    Kind.BLANK: {"blank", "blanks", "empty", "nothing"},
    Kind.HUMAN: {"human", "humans", "person", "people", "pedestrian"},
    Kind.VEHICLE: {"vehicle", "vehicles", "car", "cars", "truck", "bus", "minibus", "van", "tractor", "motorbike"},
}


def kind_of(taxon: Taxon, otherwise: Kind = Kind.ANIMAL) -> Kind:
    """A label that is no taxon goes by its name, and failing that is of the kind `otherwise`."""
    if taxon.is_organism:
        return Kind.HUMAN if taxon.is_human else Kind.ANIMAL
    if taxon == UNKNOWN:
        return Kind.UNKNOWN
    return kind_of_name(taxon.common_name, otherwise)


def kind_of_name(label: str, otherwise: Kind = Kind.ANIMAL) -> Kind:
    return next((kind for kind, names in _KIND_NAMES.items() if label.casefold() in names), otherwise)


@dataclass(frozen=True, slots=True)
class Capture:
    """What a photo or video says about itself."""

    width: int
    height: int
    captured_at: datetime | None = None
    """The camera's clock, with an offset only where the file gives one."""
    camera: str = ""
    """Make, model and serial number, as far as the file gives them."""
    frame_rate: float | None = None
    """None for a photo."""
    position: tuple[float, float] | None = None
    """Latitude and longitude from GPS tags."""
    truncated: bool = False
    """The end of the photo is missing."""
    serial_number: str = ""


@dataclass(frozen=True, slots=True)
class Media:
    name: str
    """The path below the input folder, with forward slashes."""
    location: str
    """The absolute path, or a URL."""
    stamp: tuple[int, int] | None = field(default=None, compare=False)
    """For an object in a bucket, its size and time when it was listed. A file on disk has `file_stamp`."""


@dataclass(frozen=True, slots=True)
class Detection:
    """A box as the detector gave it."""

    category: str
    confidence: float
    box: Box


@dataclass(frozen=True, slots=True)
class Observation:
    """One answer, for a box or for a whole image."""

    kind: Kind
    taxon: Taxon
    """With `unknown`, the best guess."""
    score: float
    source: str
    """The step that decided, such as `detector` or `classifier+rollup_to_family`."""
    detection: Detection | None = None
    frame: int | None = None
    """The frame's number in a video, from 0."""
    repeated: bool = False
    """The box recurs in one spot across this camera's events, as a rock or a stump would."""
    track: int | None = None
    """In a video, the same number marks the same animal."""
    time_s: float | None = None
    """How far into a tracked video the frame lies."""
    top_class: tuple[Taxon, float] | None = None
    """The classifier's own first choice and its score, before any rule rolled it up or overruled it."""

    @property
    def label(self) -> str:
        return self.taxon.label

    @property
    def is_solid(self) -> bool:
        """Whether it is more than a guess, a faint box or a likely rock."""
        faint = self.detection is not None and self.detection.confidence <= PLAUSIBLE_BOX
        return not (self.kind is Kind.UNKNOWN or faint or self.repeated)

    @property
    def group(self) -> str:
        """The label to count and sort by: a guess does not count as a sighting."""
        return self.kind.value if self.kind is Kind.UNKNOWN else self.label


def main_answer(observations: Sequence[Observation]) -> Observation:
    """The answer that stands for all.

    A person outranks all else, so that a dog never hides its owner, and "elephant" outranks a surer "animal".
    """
    solid = {seen.taxon for seen in observations if seen.is_solid}

    def rank(seen: Observation) -> tuple[bool, bool, bool, bool, float]:
        finest = not any(taxon.refines(seen.taxon) for taxon in solid)
        return seen.kind is Kind.HUMAN, seen.kind is not Kind.UNKNOWN, seen.is_solid, finest, seen.score

    return max(observations, key=rank)


def blank(score: float, source: str) -> Observation:
    return Observation(Kind.BLANK, BLANK, score, source)


class TrackRows(Protocol):
    """Each track of a video in each of its frames, read from disk. False if the video has no tracks."""

    def __bool__(self) -> bool: ...

    def __iter__(self) -> Iterator[Observation]:
        """The best track's rows first."""

    def in_time_order(self) -> Iterator[Observation]: ...

    def clearest(self, each: int) -> Iterator[Observation]:
        """For each track, its most confident box in each of `each` stretches, in time order."""


@dataclass(frozen=True, slots=True)
class MediaResult:
    """Everything known about one file. A damaged video can have both observations and an error."""

    media: Media
    capture: Capture | None
    observations: tuple[Observation, ...] = ()
    """Best score first."""
    error: str = ""
    camera: str = ""
    event: str = ""
    frames: Sequence[int] = ()
    """The frames of a video that were looked at."""
    weak_detections: tuple[Observation, ...] = ()
    """Boxes too faint to answer for, or judged empty; formats with a confidence slider keep them."""
    every_frame: TrackRows | None = None
    """Only for a tracked video. `observations` then has each track's best."""

    @property
    def answer(self) -> Observation | None:
        """The one answer for the file."""
        return main_answer(self.observations) if self.observations else None

    @property
    def group(self) -> str:
        return self.answer.group if self.answer else Kind.ERROR.value
