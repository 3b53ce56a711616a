"""The predictions in SpeciesNet's and MegaDetector's files, as a project stores them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from spoorkit.cameratrap.answers import CATEGORY_TAXA
from spoorkit.cameratrap.ensemble import CONFIDENT_BOX
from spoorkit.core.boxes import Box
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import PLAUSIBLE_BOX, Capture, Detection, Kind, kind_of, kind_of_name
from spoorkit.core.problems import ProblemLog
from spoorkit.core.taxon import Taxon
from spoorkit.formats.cells import tidy
from spoorkit.formats.files import read_text
from spoorkit.formats.megadetector import Batch, ImageRecord, read_megadetector
from spoorkit.formats.speciesnet import WHOLE_IMAGE_ID, Prediction, read_predictions_leniently
from spoorkit.media.exif import parse_time
from spoorkit.project.ingest import NewObservation
from spoorkit.project.labels import BY_KIND, Label

_WORTH_KEEPING = 0.1  # these files keep boxes far fainter than anyone reviews
_KIND_ALIASES = {
    "homo sapiens": Kind.HUMAN,
    "false detection": Kind.BLANK,
    **dict.fromkeys(("unknown", "unidentified", "no cv result"), Kind.UNKNOWN),
}
_INVALID_RESULT = "its result is invalid"


class Foreign(NamedTuple):
    path: str
    capture: Capture | None
    observations: list[NewObservation]
    error: str
    frames: list[int]


class _Finding(NamedTuple):
    detection: Detection | None
    label: Label | None
    score: float
    frame: int | None = None


def read_foreign_results(path: Path, problems: ProblemLog | None = None) -> Iterator[Foreign]:
    """Yield the result for each file. `problems` receives the records and values that were not used."""
    key = re.search(r'"(predictions|images)"\s*:\s*\[', read_text(path))
    if key is None:
        raise SpoorkitError(f"{path} is neither SpeciesNet's nor MegaDetector's JSON.")
    read = _read_speciesnet_results if key[1] == "predictions" else _read_megadetector_results
    return read(path, problems or ProblemLog())


def _read_megadetector_results(path: Path, problems: ProblemLog) -> Iterator[Foreign]:
    batch = read_megadetector(path)
    info = batch.get("info", {})
    model = PureWindowsPath(str(info.get("classifier") or info.get("detector") or "MegaDetector")).name  # often a path
    classes = {number: _class_label(batch, number) for number in batch.get("classification_categories", {})}
    categories = {
        number: tidy(name).lower() if (kind := _get_kind(name)) is Kind.ANIMAL else kind.value
        for number, name in batch["detection_categories"].items()
    }
    threshold = PLAUSIBLE_BOX
    with suppress(LookupError, TypeError, ValueError):  # confidences are not comparable: version 4 declares 0.8
        threshold = max(threshold, float(info["detector_metadata"]["typical_detection_threshold"]))
    for record_number, image in enumerate(batch["images"], 1):
        if image is None:
            problems.add("Records that name no file, left out", f"record {record_number}")
            continue
        detections = image.get("detections")
        error = str(image.get("failure") or ("the detector gave no result" if detections is None else ""))
        findings = _convert_detections(image, categories, classes, problems)
        observations = [] if error else _observations(findings, model, threshold)
        if None in (detections or ()) and all(item.label.kind == Kind.BLANK for item in observations):
            observations, error = [], error or _INVALID_RESULT  # the invalid box may have been an animal
        capture = Capture(0, 0, parse_time(image.get("datetime")), frame_rate=image.get("frame_rate"))
        yield Foreign(image["file"], capture, observations, error, image.get("frames_processed") or [])


def _convert_detections(
    image: ImageRecord, categories: dict[str, str], classes: dict[str, Label], problems: ProblemLog
) -> list[_Finding]:
    findings, name = [], image["file"]
    for record in image.get("detections") or ():
        if record is None:
            problems.add("Detections with an invalid category, conf, bbox or frame_number, left out", name)
            continue
        if record["conf"] < 0:
            problems.add("Boxes that repeat detection elimination rejected, left out", name)
            continue
        if record["conf"] < _WORTH_KEEPING:
            problems.add(f"Boxes with a confidence under {_WORTH_KEEPING}, left out", name)
        ranking = record.get("classifications") or []
        class_id, score = max(filter(None, ranking), key=lambda pair: pair[1], default=("", 0.0))
        if None in ranking or (class_id and class_id not in classes):
            problems.add("Invalid or undeclared classifications; the detector's category was used", name)
            class_id = ""
        if (category := categories.get(record["category"])) is None:
            problems.add("Detections of an undeclared category, imported as unknown", name)
        if category != Kind.BLANK:
            detection = Detection(category or Kind.UNKNOWN.value, record["conf"], Box(*record["bbox"]))
            findings.append(_Finding(detection, classes.get(class_id), score, record.get("frame_number")))
    return findings


def _read_speciesnet_results(path: Path, problems: ProblemLog) -> Iterator[Foreign]:
    records = {}
    for record_number, record in enumerate(read_predictions_leniently(path), 1):
        if record is None:
            problems.add("Records that name no file, left out", f"record {record_number}")
        else:
            records[record.filepath] = record
    for name, record in records.items():
        result = None
        with suppress(ValueError, KeyError, TypeError):
            result = _convert_prediction(record) if isinstance(record, Prediction) else None
        if result is None:
            problems.add("Invalid predictions, imported as errors", name)
        yield result or Foreign(name, Capture(0, 0), [], _INVALID_RESULT, [])


def _convert_prediction(record: Prediction) -> Foreign:
    position = None if record.latitude is None or record.longitude is None else (record.latitude, record.longitude)
    failed_stages = [stage for stage in record.failures if stage != "GEOLOCATION"]
    error = f"SpeciesNet failed on it ({', '.join(failed_stages).lower()})" if failed_stages else ""
    observations = _observations(_speciesnet_findings(record), f"SpeciesNet {record.model_version or ''}".strip())
    has_answer = record.detections is not None or "prediction" in (record.model_extra or {})
    error = error or ("" if has_answer else "it has no detections")
    observations = [item for item in observations if not error or item.label.kind != Kind.BLANK]
    return Foreign(record.filepath, Capture(0, 0, position=position), observations, error, [])


def _speciesnet_findings(found: Prediction) -> list[_Finding]:
    findings = []
    for record in found.detections or ():
        answer = record.processed_classification
        detection = None if record.category == WHOLE_IMAGE_ID else record.as_detection()
        findings.append(
            _Finding(detection, _taxon_label(answer["class"]), float(answer["score"]))
            if answer
            else _Finding(detection, None, 0)
        )
    legacy = found.model_extra or {}
    if "prediction" in legacy:  # one answer, for the best box or else the whole image
        best = findings.pop(0).detection if findings else None
        faint = best is None or best.confidence < _WORTH_KEEPING
        findings.insert(
            0, _Finding(None if faint else best, _taxon_label(legacy["prediction"]), float(legacy["prediction_score"]))
        )
    return findings


def _observations(findings: list[_Finding], model: str, threshold: float = PLAUSIBLE_BOX) -> list[NewObservation]:
    """As in a run: a confident box is never blank, and a person is a person. A box under `threshold` is a guess."""
    seen = []
    for detection, label, score, frame in findings:
        if detection is None:
            if label and label.kind != Kind.BLANK:
                seen.append(NewObservation(label, min(score, 1), source="import", model=model))
            continue
        if detection.confidence < _WORTH_KEEPING or (
            label and label.kind == Kind.BLANK and detection.confidence <= CONFIDENT_BOX
        ):
            continue
        unsure = label is not None and label.kind == Kind.UNKNOWN
        if (
            label is None
            or label.kind in (Kind.BLANK, Kind.UNKNOWN)
            or (detection.category == "human" and detection.confidence > CONFIDENT_BOX)
        ):
            sure = detection.confidence > max(threshold, CONFIDENT_BOX if unsure else 0)
            label, score = _category_label(detection.category, sure), detection.confidence
        box = detection.box if min(detection.box) >= 0 and max(detection.box) <= 1 else detection.box.clipped()
        seen.append(NewObservation(label, min(score, 1), box, frame, "import", detection.confidence, model=model))
    strongest = max((finding.detection.confidence for finding in findings if finding.detection), default=0.0)
    return seen or [NewObservation(BY_KIND[Kind.BLANK], max(0.0, 1 - strongest), source="import", model=model)]


@cache
def _category_label(category: str, sure: bool) -> Label:
    if taxon := CATEGORY_TAXA.get(category):
        return Label.of(kind_of(taxon) if sure else Kind.UNKNOWN, taxon)
    if category == Kind.UNKNOWN:
        return BY_KIND[Kind.UNKNOWN]
    return Label(Kind.ANIMAL.value if sure else Kind.UNKNOWN.value, category)


@cache
def _taxon_label(spelling: str) -> Label:
    taxon = Taxon.parse(spelling)
    return Label.of(kind_of(taxon), taxon)


def _class_label(batch: Batch, number: str) -> Label:
    with suppress(ValueError):
        return _taxon_label(batch.get("classification_category_descriptions", {}).get(number, ""))
    name = tidy(batch["classification_categories"][number])
    kind = _get_kind(name)
    return BY_KIND[kind] if kind is not Kind.ANIMAL or name.lower() == kind else Label(kind.value, name)


def _get_kind(category_name: str) -> Kind:
    name = tidy(category_name).lower()
    return _KIND_ALIASES.get(name) or kind_of_name(name)
