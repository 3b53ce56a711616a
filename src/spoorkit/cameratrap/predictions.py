"""Evidence as SpeciesNet's predictions, in its current and its earlier format, and back."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from spoorkit.cameratrap.answers import NO_BOX
from spoorkit.cameratrap.ensemble import Ensemble, Verdict
from spoorkit.cameratrap.place import Place
from spoorkit.core.boxes import WHOLE_IMAGE
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Detection
from spoorkit.core.taxon import Taxon
from spoorkit.formats.megadetector import CATEGORY_IDS
from spoorkit.formats.speciesnet import WHOLE_IMAGE_ID, Classifications, Instance, Prediction
from spoorkit.models.evidence import TOP_CLASSES, Evidence, Ranking

Stages = Literal["all", "detector", "classifier", "ensemble"]
_SAME_BOX = 1.5e-4  # the files keep four decimals


class Findings(NamedTuple):
    evidence: Evidence | None
    failed: Sequence[str] = ()
    """The stages, under SpeciesNet's names for them."""
    cause: str = ""


@dataclass(frozen=True)
class PredictionWriter:
    stages: Stages
    legacy: bool
    max_classes: int | None
    targets: Sequence[str]
    ensemble: Ensemble
    model_version: str

    def prediction(self, instance: Instance, place: Place, findings: Findings) -> dict[str, Any]:
        """With SpeciesNet's keys in SpeciesNet's order."""
        decided = self.stages in ("all", "ensemble")
        fields: dict[str, Any] = {"filepath": instance.filepath, "failures": list(findings.failed) or None}
        if decided:
            fields |= {"country": place.country, "admin1_region": place.admin1}
            fields |= {"latitude": instance.latitude, "longitude": instance.longitude}
        if findings.evidence:
            fields |= self._fields(findings.evidence, self.ensemble.at(place))
        if decided:
            fields["model_version"] = self.model_version
        return {key: value for key, value in fields.items() if value is not None}

    def could_have_written(self, earlier: Prediction, place: Place) -> bool:
        """Whether a prediction can be kept. Deciding again costs nothing, so an ensemble run keeps none."""
        if self.stages == "all":
            same_place = Place(earlier.country, earlier.admin1_region) == place
            return same_place and earlier.model_version == self.model_version
        return self.stages == "detector" or self.stages == stages_of(earlier)

    def _fields(self, evidence: Evidence, ensemble: Ensemble) -> dict[str, Any]:
        """The part of a prediction that comes from the networks and the rules."""
        boxes = [_box(detection) for detection in evidence.detections]
        if self.stages == "detector":
            return {"detections": boxes}
        if self.legacy:
            return self._legacy_fields(evidence, ensemble, boxes)
        for index, ranking in evidence.rankings.items():
            boxes[index] |= self._classified(evidence.detections[index], ranking, ensemble)
        if evidence.whole_image:
            whole = {
                "category": WHOLE_IMAGE_ID,
                "label": "whole_image_classification",
                "conf": 1.0,
                "bbox": WHOLE_IMAGE,
            }
            whole |= self._classified(_top_box(evidence), evidence.whole_image, ensemble)
            boxes = [whole] if self.stages == "classifier" else [whole, *boxes]
        return {"detections": boxes}

    def _classified(self, detection: Detection, ranking: Ranking, ensemble: Ensemble) -> dict[str, Any]:
        if self.stages == "classifier":  # keeps every class that a later ensemble run needs
            return {"raw_classifications": self._classes(ranking, None)}
        taxon, score, source = ensemble.decide(detection.category, detection.confidence, ranking)
        return {
            "raw_classifications": self._classes(ranking, self.max_classes),
            "processed_classification": {"class": str(taxon), "score": score, "source": source},
        }

    def _legacy_fields(self, evidence: Evidence, ensemble: Ensemble, boxes: list[dict[str, Any]]) -> dict[str, Any]:
        ranking, verdict = _top_ranking(evidence), top_verdict(evidence, ensemble)
        if ranking is None or verdict is None:
            return {"detections": boxes}
        fields: dict[str, Any] = {"classifications": self._classes(ranking, TOP_CLASSES)}
        if self.stages != "classifier":
            fields |= {"detections": boxes, "prediction": str(verdict.taxon)}
            fields |= {"prediction_score": verdict.score, "prediction_source": verdict.source}
        return fields

    def _classes(self, ranking: Ranking, most: int | None) -> dict[str, Any]:
        classes = {"classes": [str(taxon) for taxon in ranking.taxa[:most]], "scores": ranking.scores[:most]}
        if ranking.target_logits:
            return classes | {"target_classes": self.targets, "target_logits": ranking.target_logits}
        return classes


def top_verdict(evidence: Evidence, ensemble: Ensemble) -> Verdict | None:
    """The answer for the whole image or its best box; None if neither was classified."""
    ranking, box = _top_ranking(evidence), _top_box(evidence)
    return ensemble.decide(box.category, box.confidence, ranking) if ranking else None


def headline(evidence: Evidence, ensemble: Ensemble, min_confidence: float) -> Hashable:
    """What rounding must not change: whether the best box is classified, and its answer."""
    if not evidence.whole_image and _top_box(evidence).confidence < min_confidence:
        return None
    verdict = top_verdict(evidence, ensemble)
    return verdict.taxon if verdict else "unclassified"


def joined_findings(detected: Prediction | None, classified: Prediction | None) -> Findings:
    """From the outputs of a detector-only and a classifier-only run; None where one has no result."""
    missing = [stage for stage, given in (("CLASSIFIER", classified), ("DETECTOR", detected)) if given is None]
    evidence = _joined_evidence(detected, classified) if detected else None
    return Findings(evidence, missing, "an earlier stage has no result for it")


def _joined_evidence(detected: Prediction, classified: Prediction | None) -> Evidence:
    detections = detected.boxes()
    if classified is None:
        return Evidence(detections)
    if classified.classifications:
        return Evidence(detections, whole_image=_ranking(classified.classifications))
    records = classified.detections or []
    if records and records[0].category == WHOLE_IMAGE_ID and records[0].raw_classifications:
        return Evidence(detections, whole_image=_ranking(records[0].raw_classifications))
    if len(classified.boxes()) != len(detections) or not all(
        map(_same_box, classified.boxes(), detections, strict=True)
    ):
        raise SpoorkitError(
            f"The classifications for {detected.filepath} were made on other boxes than those in --detections_json. "
            "Give the two files of one detector run."
        )
    ranked = {
        index: _ranking(record.raw_classifications)
        for index, record in enumerate(records)
        if record.raw_classifications
    }
    return Evidence(detections, ranked)


def stages_of(prediction: Prediction) -> Stages | None:
    """Which kind of run wrote it; None where a detector's and a classifier's look the same."""
    records = prediction.detections or []
    if prediction.model_version is not None:
        return "all"
    if prediction.classifications or any(record.raw_classifications for record in records):
        return "classifier"
    return None


def _top_box(evidence: Evidence) -> Detection:
    return evidence.detections[0] if evidence.detections else NO_BOX


def _top_ranking(evidence: Evidence) -> Ranking | None:
    return evidence.whole_image or evidence.rankings.get(0)


def _box(detection: Detection) -> dict[str, Any]:
    category = detection.category
    return {"category": CATEGORY_IDS[category], "label": category, "conf": detection.confidence, "bbox": detection.box}


def _ranking(record: Classifications) -> Ranking:
    return Ranking(tuple(map(Taxon.parse, record.classes)), tuple(record.scores), tuple(record.target_logits))


def _same_box(one: Detection, other: Detection) -> bool:
    return one.category == other.category and all(
        abs(a - b) < _SAME_BOX for a, b in zip(one.box, other.box, strict=True)
    )
