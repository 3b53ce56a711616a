"""What the networks saw, before any decision."""

from dataclasses import dataclass, field

from spoorkit.core.observations import Capture, Detection, Media
from spoorkit.core.taxon import Taxon
from spoorkit.models.engines.base import Precision

TOP_CLASSES = 5


@dataclass(frozen=True, slots=True)
class Ranking:
    """A classifier's best classes, best first."""

    taxa: tuple[Taxon, ...]
    scores: tuple[float, ...]
    target_logits: tuple[float, ...] = ()
    familiar: bool = True
    """False where the image is unlike those that the classifier was trained on."""
    calibrated: bool = False
    """It comes from a classifier trained here, whose scores mean what they say."""


@dataclass(frozen=True, slots=True)
class Evidence:
    """One photo, or one frame of a video."""

    detections: tuple[Detection, ...] = ()
    """Most confident first."""
    rankings: dict[int, Ranking] = field(default_factory=dict)
    """By the index of the detection that was classified."""
    whole_image: Ranking | None = None
    precision: Precision = "fp32"
    shortcut: bool = False
    """Some of it was taken over from an earlier frame of the burst."""


@dataclass(frozen=True, slots=True)
class Frame:
    number: int | None
    """None for a photo."""
    evidence: Evidence
    thumbnail: bytes
    times_s: tuple[float, ...] = ()
    """In a video, the time of each frame since the last sampled one, ending with this one's."""


@dataclass(frozen=True, slots=True)
class FileEvidence:
    media: Media
    capture: Capture | None
    frames: tuple[Frame, ...]
    error: str = ""
