"""Events, media and observations that are about to be stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from spoorkit.core.boxes import Box
from spoorkit.core.clock import to_seconds
from spoorkit.core.observations import Capture
from spoorkit.core.stored_keys import FrozenRecord, hash_literal
from spoorkit.media.fingerprint import is_flat_picture
from spoorkit.project.labels import Label


class NewObservation(NamedTuple):
    label: Label
    score: float | None = None
    box: Box | None = None
    frame: int | None = None
    source: str | None = None
    detection_score: float | None = None
    repeated: bool = False
    model: str | None = None
    reviewer: str | None = None
    """Set where a person made it."""
    count: int | None = None  # type: ignore[assignment]
    sex: str | None = None
    individual: str | None = None
    note: str | None = None
    extra: str | None = None


@dataclass(slots=True)
class NewMedia:
    key: str
    """Identifies it, with its time, where the content cannot: see `name_in_site`."""
    name: str
    location: str
    capture: Capture | None
    observations: list[NewObservation] = field(default_factory=list)
    sha256: str | None = None
    kept: bool = False
    error: str = ""
    frames: Sequence[int] = ()
    extra: str | None = None
    completes: str | None = None
    """The SHA-256 of a file that was only the start of this one, and whose row it takes."""
    picture_sha256: str | None = None
    byte_count: int | None = None
    source_id: int | None = None
    site_key: str = ""
    """Its site and file name; empty if the site has no name."""
    listing_key: str = ""
    """A hash of the photo names in its camera directory, and its file name."""

    @property
    def camera(self) -> str:
        return self.capture.camera if self.capture else ""

    @property
    def camera_time(self) -> int | None:
        return to_seconds(self.capture.captured_at) if self.capture and self.capture.captured_at else None

    @property
    def is_flat(self) -> bool:
        return is_flat_picture(self.picture_sha256)

    @property
    def prediction_digest(self) -> str | None:
        return _digest(self)


@dataclass(slots=True)
class NewEvent:
    media: list[NewMedia]
    observations: list[NewObservation] = field(default_factory=list)
    """Of the whole event."""
    key: str | None = None
    """Given by an import that has its own events, which are taken whole or not at all."""
    span: tuple[int, int] | None = None
    joins: int | None = None
    """The id of an event that these media go on with."""
    stored_id: int | None = None
    """Set when it is stored, to the id of the event that takes its new media."""


def name_in_site(site: str, name: str) -> str:
    return f"{site.casefold()}/{name.rpartition('/')[2].casefold()}"


def _digest(file: NewMedia) -> str | None:
    """Return the hash stored in `media.predictions`. Any change to it makes every repeated run look new."""
    values = [
        (
            item.label.key,
            item.score,
            _freeze_box(item.box),
            item.frame,
            item.source,
            item.detection_score,
            item.repeated,
            item.model,
        )
        for item in file.observations
    ]
    return hash_literal(values)[:16] if values else None


def _freeze_box(box: Box | None) -> FrozenRecord | None:
    return box and FrozenRecord("Box", {"x": box.x, "y": box.y, "width": box.width, "height": box.height})
