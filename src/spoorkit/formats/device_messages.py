"""What a device and its hub say to each other: deflated JSON, followed by the pictures and chunks that it lists.

The device always asks and the hub always answers. Fields that a reader does not know are ignored.
"""

import json
import re
import zlib
from collections.abc import Collection, Sequence
from datetime import datetime
from itertools import accumulate, pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, field_validator

from spoorkit.core.boxes import Box
from spoorkit.core.limits import MAX_CAPTURE_BYTES, MAX_FINDINGS
from spoorkit.core.observations import Capture, Detection, Kind, Observation
from spoorkit.core.stored_model import StoredModel
from spoorkit.core.taxon import Taxon
from spoorkit.formats.envelope import MessageError
from spoorkit.formats.files import first_problem

MAX_CHUNK_BYTES = 1_000_000
MAX_PREVIEW_BYTES = 200_000
MAX_ITEMS = 200
"""Reports or chunks in one message."""
IDENTIFIER = "identifier"
"""The source of an observation whose individual, if it has one, is a model's guess."""
_CLOCK_TOLERANCE_S = 300
_MAX_JSON_BYTES = 4_000_000
_LONGEST_TEXT = 1_000
_RAW_DEFLATE = -15


def _storable(text: str) -> str:
    return re.sub(r"[\x00-\x1f]", " ", text[:_LONGEST_TEXT])


Text = Annotated[str, AfterValidator(_storable)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Large = Annotated[int, Field(ge=0, lt=2**62)]
Share = Annotated[float, Field(allow_inf_nan=False), AfterValidator(lambda share: round(min(max(share, 0.0), 1.0), 4))]
Position = tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-180, le=180)]]


class Finding(StoredModel):
    kind: Kind = Field(alias="kind")
    taxon: Text = Field(alias="taxon")
    score: Share = Field(alias="score")
    source: Text = Field(alias="source")
    box: tuple[Share, Share, Share, Share] | None = Field(None, alias="box")
    confidence: Share = Field(0.0, alias="confidence")
    frame: Count | None = Field(None, alias="frame")
    repeated: bool = Field(False, alias="repeated")

    @field_validator("taxon")
    @classmethod
    def _parses(cls, text: str) -> str:
        return str(Taxon.parse(text))

    @classmethod
    def of(cls, seen: Observation) -> Self:
        detection = seen.detection
        return cls(
            kind=seen.kind,
            taxon=str(seen.taxon),
            score=seen.score,
            source=seen.source,
            box=detection and detection.box,
            confidence=detection.confidence if detection else 0.0,
            frame=seen.frame,
            repeated=seen.repeated,
        )

    @property
    def observation(self) -> Observation:
        found = Detection(self.kind, self.confidence, Box(*self.box)) if self.box else None
        return Observation(
            self.kind, Taxon.parse(self.taxon), self.score, self.source, found, self.frame, self.repeated
        )


def goes_by(taxon: Taxon, names: Collection[str]) -> bool:
    """Whether one of `names` is the taxon's common or Latin name, or that of a group above it."""
    own = {taxon.label, taxon.scientific_name, *taxon.lineage[:4]}
    return not {name.casefold() for name in own}.isdisjoint(" ".join(name.casefold().split()) for name in names)


class Match(StoredModel):
    individual: Text = Field(alias="individual")
    score: Share = Field(alias="score")


class Report(StoredModel):
    """One photo or video, and what the device made of it."""

    sha256: Sha256 = Field(alias="sha256")
    size: int = Field(ge=0, le=MAX_CAPTURE_BYTES, alias="size")
    name: Text = Field(min_length=1, alias="name")
    event: Text = Field("", alias="event")
    """The same for the frames of one burst."""
    width: Count = Field(0, alias="width")
    height: Count = Field(0, alias="height")
    captured_at: Annotated[datetime, AfterValidator(lambda time: time.replace(microsecond=0))] | None = Field(
        None, alias="captured_at"
    )
    position: Position | None = Field(None, alias="position")
    frame_rate: float | None = Field(None, ge=0, le=1e6, alias="frame_rate")
    frames: list[Count] = Field([], max_length=2 * MAX_FINDINGS, alias="frames")
    model: Text | None = Field(None, alias="model")
    findings: list[Finding] = Field([], max_length=MAX_FINDINGS, alias="findings")
    matches: list[Match] = Field([], max_length=20, alias="matches")
    new_probability: Share | None = Field(None, alias="new_probability")
    error: Text = Field("", alias="error")
    stays: bool = Field(False, alias="stays")
    """The original stays on the device."""
    truncated: bool = Field(False, alias="truncated")
    clock_wrong: bool = Field(False, alias="clock_wrong")
    completes: list[Sha256] = Field([], max_length=20, alias="completes")
    """Earlier captures that were only the start of this file, because its writer had stalled."""

    @property
    def capture(self) -> Capture:
        return Capture(self.width, self.height, self.captured_at, frame_rate=self.frame_rate, position=self.position)


class Status(StoredModel):
    clock: int = Field(gt=-(2**40), lt=2**40, alias="clock")
    backlog: Count = Field(0, alias="backlog")
    backlog_bytes: Large = Field(0, alias="backlog_bytes")
    free_mb: Count = Field(0, alias="free_mb")
    model: Text = Field("", alias="model")
    offered: Large = Field(0, alias="offered")
    """The serial number of the last release that the device has heard of."""
    release: Large = Field(0, alias="release")
    """The serial number of the release in use."""
    model_problem: Text = Field("", alias="model_problem")
    problem: Text = Field("", alias="problem")


def clock_error(device_clock: float, hub_clock: float) -> str:
    """In words, such as `3 hours fast`; empty where a slow link could explain the difference."""
    ahead_s = device_clock - hub_clock
    if abs(ahead_s) <= _CLOCK_TOLERANCE_S:
        return ""
    size, unit = next(
        pair for pair in ((86_400, "days"), (3_600, "hours"), (60, "minutes")) if abs(ahead_s) >= 2 * pair[0]
    )
    return f"{abs(ahead_s) / size:,.0f} {unit} {'fast' if ahead_s > 0 else 'slow'}"


class Chunk(StoredModel):
    sha256: Sha256 = Field(alias="sha256")
    offset: Large = Field(alias="offset")


class Wanted(Chunk):
    length: int = Field(ge=1, le=MAX_CHUNK_BYTES, alias="length")


class Request(StoredModel):
    """It has one attachment for each report, which is a JPEG or empty, and then one for each chunk."""

    sequence: Large = Field(alias="sequence")
    status: Status = Field(alias="status")
    reports: list[Any] = Field([], max_length=MAX_ITEMS, alias="reports")
    """Checked one by one, so that a bad one does not hold up the others."""
    chunks: list[Chunk] = Field([], max_length=MAX_ITEMS, alias="chunks")
    wanted: Wanted | None = Field(None, alias="wanted")


class Outcome(StoredModel):
    """`stored` is the receipt. With `more`, the hub has the row and the first `have` bytes of the file."""

    state: Literal["stored", "more", "later", "unreported", "damaged", "refused"] = Field(alias="state")
    have: Large = Field(0, alias="have")
    why: Text = Field("", alias="why")


class ReleaseFile(StoredModel):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$", alias="name")
    sha256: Sha256 = Field(alias="sha256")
    size: Large = Field(alias="size")


class Release(StoredModel):
    """A pack and its gallery, file by file, so that a device fetches only those that it lacks."""

    device: str = Field(alias="device")
    serial: Large = Field(alias="serial")
    model: Text = Field(alias="model")
    files: list[ReleaseFile] = Field(max_length=1_010, alias="files")


class Offer(StoredModel):
    release: str = Field(alias="release")
    """As JSON, exactly as it was signed."""
    signature: str = Field(alias="signature")


class Reply(StoredModel):
    """It has one attachment if the request wanted part of a release."""

    clock: int = Field(alias="clock")
    refusal: Literal["revoked", "replayed", "malformed", "unable"] | None = Field(None, alias="refusal")
    why: Text = Field("", alias="why")
    sequence: Large = Field(0, alias="sequence")
    """With `replayed`, the highest that the hub has seen."""
    outcomes: list[Outcome] = Field([], alias="outcomes")
    """For the reports, then the chunks."""
    offer: Offer | None = Field(None, alias="offer")
    restore_id: Text = Field("", alias="restore_id")
    """Changes each time the hub's project is restored from a backup, which may lack captures that it had confirmed."""


def compact(message: StoredModel) -> dict[str, Any]:
    return message.model_dump(mode="json", exclude_defaults=True)


def encode(message: Request | Reply, attachments: Sequence[bytes] = ()) -> bytes:
    text = json.dumps([compact(message), *map(len, attachments)], separators=(",", ":"))
    return b"".join([zlib.compress(text.encode(), wbits=_RAW_DEFLATE), *attachments])


def decode[Said: (Request, Reply)](content: bytes, shape: type[Said]) -> tuple[Said, list[bytes]]:
    inflater = zlib.decompressobj(_RAW_DEFLATE)
    try:
        fields, *sizes = json.loads(inflater.decompress(content, _MAX_JSON_BYTES))
        rest = inflater.unused_data
        if not inflater.eof or len(sizes) > 2 * MAX_ITEMS or min(sizes, default=0) < 0 or sum(sizes) != len(rest):
            raise ValueError
        return shape.model_validate(fields), [rest[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]
    except ValidationError as error:
        raise MessageError(f"malformed: {first_problem(error)}") from error
    except (zlib.error, ValueError, TypeError, RecursionError) as error:
        raise MessageError("malformed") from error
