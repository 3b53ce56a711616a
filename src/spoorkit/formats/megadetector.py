"""MegaDetector's batch output, format 1.6, which Timelapse and AddaxAI open."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, NotRequired, TextIO, TypedDict

from pydantic import Field, FiniteFloat, with_config

from spoorkit.core.boxes import WHOLE_IMAGE
from spoorkit.core.observations import Capture, Detection, Kind, MediaResult
from spoorkit.core.taxon import UNKNOWN
from spoorkit.formats.documents import NoneIfInvalid
from spoorkit.formats.files import read_json
from spoorkit.formats.json_stream import write_json_stream

CATEGORY_IDS = {"animal": "1", "human": "2", "vehicle": "3"}
# Readers hide boxes under about 0.2, so an answer that has no detector's confidence gets at least this.
_IN_VIEW = 0.21
_DETECTION_CATEGORIES = {"1": "animal", "2": "person", "3": "vehicle"}
# MegaDetector's validator requires a frame rate and frame numbers for these, even where the file could not be read.
_VIDEO_SUFFIXES = (".mp4", ".avi", ".mpeg", ".mpg", ".mov", ".mkv", ".flv")


class Entry(NamedTuple):
    """One box of an image. A whole-image answer has no detection, and a faint box no classification."""

    kind: str
    detection: Detection | None
    frame: int | None
    classification: tuple[str, str, float] | None
    """The name, SpeciesNet's spelling of the label, and the score."""


class Image(NamedTuple):
    file: str
    capture: Capture | None
    error: str
    frames: Sequence[int]
    entries: Sequence[Entry]


def image_of(result: MediaResult) -> Image:
    entries = [Entry(seen.kind, seen.detection, seen.frame, None) for seen in result.weak_detections]
    for seen in result.every_frame or result.observations:
        taxon = UNKNOWN if seen.kind is Kind.UNKNOWN else seen.taxon
        if seen.kind is not Kind.BLANK:
            entries.append(Entry(seen.kind, seen.detection, seen.frame, (taxon.label, str(taxon), seen.score)))
    return Image(result.media.name, result.capture, result.error, result.frames, entries)


MEGADETECTOR_SIGNATURE = rb'\A\{\n "info": \{\n  "format_version": "1.6",\n  "detector": '


def write_megadetector(stream: TextIO, images: Iterable[Image], model: str) -> None:
    class_ids: dict[tuple[str, str], str] = {}
    head = {
        "info": {"format_version": "1.6", "detector": model, "classifier": model},
        "detection_categories": _DETECTION_CATEGORIES,
    }

    def categories() -> dict[str, Any]:
        return {
            "classification_categories": {number: name for (name, _), number in class_ids.items()},
            "classification_category_descriptions": {number: text for (_, text), number in class_ids.items()},
        }

    write_json_stream(stream, head, "images", (_image(image, class_ids) for image in images), categories)


def _image(image: Image, class_ids: dict[tuple[str, str], str]) -> dict[str, Any]:
    fields: dict[str, Any] = {"file": image.file}
    if is_video := image.file.lower().endswith(_VIDEO_SUFFIXES):
        fields["frame_rate"] = 0.0
    if image.error:
        return fields | {"failure": image.error, "detections": None}
    if capture := image.capture:
        if capture.width:
            fields |= {"width": capture.width, "height": capture.height}
        if capture.captured_at:
            fields["datetime"] = capture.captured_at.strftime("%Y:%m:%d %H:%M:%S")
        if capture.frame_rate is not None:
            fields |= {"frame_rate": capture.frame_rate, "frames_processed": list(image.frames)}
    boxes = (({"frame_number": 0} if is_video else {}) | _box(entry, class_ids) for entry in image.entries)
    return fields | {"detections": sorted(boxes, key=lambda box: -box["conf"])}


def _box(entry: Entry, class_ids: dict[tuple[str, str], str]) -> dict[str, Any]:
    category = entry.kind if entry.kind in CATEGORY_IDS else "animal"
    detection = entry.detection or Detection(category, 0.0, WHOLE_IMAGE)
    if entry.kind != Kind.HUMAN and detection.category in CATEGORY_IDS:
        category = detection.category
    box: dict[str, Any] = {"category": CATEGORY_IDS[category], "conf": detection.confidence, "bbox": detection.box}
    if entry.classification:
        name, spelling, score = entry.classification
        # Timelapse reports a file as incompatible if its first class is named like a detection category.
        if not class_ids and name in _DETECTION_CATEGORIES.values():
            class_ids[UNKNOWN.label, str(UNKNOWN)] = "0"
        box["conf"] = detection.confidence or max(score, _IN_VIEW)
        box["classifications"] = [[class_ids.setdefault((name, spelling), str(len(class_ids))), score]]
    return box if entry.frame is None else box | {"frame_number": entry.frame}


_Share = Annotated[float, Field(ge=0, le=1.001)]
BoxCoordinate = Annotated[float, Field(ge=-1, le=2)]
"""A fraction of the image. Boxes may overhang it."""


@with_config(coerce_numbers_to_str=True)
class DetectionRecord(TypedDict):
    category: str
    conf: Annotated[float, Field(ge=-1.001, le=1.001)]
    """Repeat detection elimination negates the confidence of the boxes that it rejects."""
    bbox: tuple[BoxCoordinate, BoxCoordinate, BoxCoordinate, BoxCoordinate]
    classifications: NotRequired[list[NoneIfInvalid[tuple[str, _Share]]] | None]
    frame_number: NotRequired[Annotated[int, Field(ge=0, lt=2**31)] | None]


class ImageRecord(TypedDict):
    file: str
    detections: NotRequired[NoneIfInvalid[list[NoneIfInvalid[DetectionRecord]]]]
    failure: NotRequired[Any]
    datetime: NotRequired[Any]
    frame_rate: NotRequired[NoneIfInvalid[Annotated[FiniteFloat, Field(gt=0)]]]
    """A video that failed has -1."""
    frames_processed: NotRequired[NoneIfInvalid[list[int]]]


class Batch(TypedDict):
    info: NotRequired[dict[str, Any]]
    images: list[NoneIfInvalid[ImageRecord]]
    detection_categories: dict[str, str]
    classification_categories: NotRequired[dict[str, str]]
    classification_category_descriptions: NotRequired[dict[str, str]]


def read_megadetector(path: Path) -> Batch:
    return read_json(path, Batch, "MegaDetector's batch output")
