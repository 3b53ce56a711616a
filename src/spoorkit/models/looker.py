"""Run a pack's networks over one frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from spoorkit.core.boxes import WHOLE_IMAGE, Box
from spoorkit.core.observations import Detection, Kind, kind_of, kind_of_name
from spoorkit.media.photo import Pixels
from spoorkit.models.classifier import Classifier, Scores, softmax
from spoorkit.models.detector import Detector
from spoorkit.models.engines.base import Engine, Network, Precision
from spoorkit.models.evidence import TOP_CLASSES, Evidence, Ranking
from spoorkit.models.labels import PackLabels
from spoorkit.models.manifest import ClassifierStage, DetectorStage

_SURE = 0.8


@dataclass(frozen=True)
class Plan:
    """Which crops are classified, and how much of each result is kept."""

    classify: bool = True
    min_confidence: float | None = None
    """None: the boxes that the pack trusts."""
    max_boxes: int | None = None
    whole_image_if_no_box: bool = False
    top_classes: int | None = TOP_CLASSES
    targets: tuple[int, ...] = ()
    """Labels whose logits are always kept."""


def best_animal_box(detections: Sequence[Detection]) -> Box:
    """Or the whole image. Trusted or not: even the faintest box is often on the animal."""
    return next((found.box for found in detections if kind_of_name(found.category) is Kind.ANIMAL), WHOLE_IMAGE)


class Looker:
    """Loads each network when it is first needed, and frees it when the Looker goes."""

    def __init__(
        self, labels: PackLabels, engine: Engine, precision: Precision, int8: Mapping[str, Path] | None = None
    ) -> None:
        """`int8` has the int8 copies by the name of their graph. In int8, a stage that has none runs in fp32."""
        self._labels, self._pack, self._engine, self._int8 = labels, labels.pack, engine, int8 or {}
        self.precision: Precision = precision

    @cached_property
    def detector(self) -> Detector | None:
        for stage in self._pack.stages(DetectorStage):
            return Detector(stage, self._load(stage.graph))
        return None

    @cached_property
    def classifiers(self) -> list[Classifier]:
        stages = zip(self._pack.stages(ClassifierStage), self._labels.by_stage, strict=True)
        return [Classifier(stage, self._load(stage.graph), len(taxa)) for stage, taxa in stages]

    def loaded(self) -> Self:
        """Before threads share it."""
        _ = self.detector, self.classifiers
        return self

    def __call__(
        self,
        pixels: Pixels,
        plan: Plan,
        known: Sequence[Detection] | None = None,
        ranked: Mapping[int, Ranking] | None = None,
    ) -> Evidence:
        """`known` boxes stand in for the detector, and what is `ranked` among them for the classifier."""
        detections = tuple(known if known is not None else self.detector(pixels) if self.detector else ())
        stages = self._pack.stages(ClassifierStage)
        if not plan.classify or not stages:
            return Evidence(detections, precision=self.precision)
        if not self._worth_classifying(detections, plan) and stages[-1].knows_empty_frames:
            return Evidence(detections, {}, self.rank(pixels, best_animal_box(detections), plan), self.precision)
        has_no_box = not detections and (plan.whole_image_if_no_box or not self._pack.stages(DetectorStage))
        if stages[0].view == "centre_band" or has_no_box:
            return Evidence(detections, {}, self.rank(pixels, WHOLE_IMAGE, plan), self.precision)
        indices, ranked = self.to_classify(detections, plan), ranked or {}
        unranked = [index for index in indices if index not in ranked]
        computed = dict(
            zip(unranked, self.rank_detections(pixels, [detections[i] for i in unranked], plan), strict=True)
        )
        rankings = {index: ranking for index in indices if (ranking := ranked.get(index) or computed[index])}
        return Evidence(detections, rankings, None, self.precision)

    def to_classify(self, detections: Sequence[Detection], plan: Plan) -> list[int]:
        """The boxes that the classifier is shown one by one, best first."""
        stages = self._pack.stages(ClassifierStage)
        if not plan.classify or not stages or stages[0].view == "centre_band":
            return []
        chosen = self._worth_classifying(detections, plan)
        return sorted(chosen, key=lambda index: -detections[index].confidence)[: plan.max_boxes]

    def _worth_classifying(self, detections: Sequence[Detection], plan: Plan) -> list[int]:
        least, detectors = plan.min_confidence, self._pack.stages(DetectorStage)
        return [
            index
            for index, found in enumerate(detections)
            if (all(stage.trusts(found) for stage in detectors) if least is None else found.confidence >= least)
        ]

    def rank_box(self, pixels: Pixels, detection: Detection, plan: Plan) -> Ranking | None:
        return self.rank_detections(pixels, [detection], plan)[0]

    def rank_detections(self, pixels: Pixels, detections: Sequence[Detection], plan: Plan) -> list[Ranking | None]:
        """Rank each detection's crop, in one batch for each classifier.

        A classifier that was trained with no people would call a person an animal, or nothing. So it is skipped for
        a person's box, whose ranking is then the first classifier's, or None.
        """
        if not detections:
            return []
        boxes = dict(enumerate(detection.box for detection in detections))
        refinable = {
            index: detection.box
            for index, detection in enumerate(detections)
            if self._knows_people or kind_of_name(detection.category) is not Kind.HUMAN
        }
        first = self.classifiers[0].stage
        if first.trained_here or (first.cropping and not self._has_human_label):
            boxes = refinable
        rankings = self._rank_in_stages(pixels, boxes, refinable, plan)
        return [rankings.get(index) for index in range(len(detections))]

    @cached_property
    def _has_human_label(self) -> bool:
        return any(taxon.is_human for taxon in self._labels.taxa)

    @cached_property
    def _knows_people(self) -> bool:
        return any(kind_of(taxon) is Kind.HUMAN for taxon in self._labels.by_stage[-1])

    def rank(self, pixels: Pixels, box: Box, plan: Plan) -> Ranking:
        return self._rank_in_stages(pixels, {0: box}, {0: box}, plan)[0]

    def _rank_in_stages(
        self, pixels: Pixels, boxes: Mapping[int, Box], refinable: Mapping[int, Box], plan: Plan
    ) -> dict[int, Ranking]:
        """Rank `boxes` with the first classifier, and the subset `refinable` with the later ones.

        A later classifier's ranking is used unless the crop is unfamiliar to it, or the first classifier is confident
        of a class that it does not cover.
        """
        rankings, pending = self._rank_boxes(0, pixels, boxes, plan), dict(refinable)
        for number, classifier in enumerate(self.classifiers[1:], 1):
            for index, refined in self._rank_boxes(number, pixels, pending, plan).items():
                first = rankings[index]
                is_uncovered = first.scores[0] > _SURE and first.taxa[0].id not in classifier.stage.covers
                if refined.familiar and not is_uncovered:
                    rankings[index] = replace(refined, target_logits=first.target_logits)
                    del pending[index]
        return rankings

    def rank_by(self, number: int, pixels: Pixels, box: Box, plan: Plan) -> Ranking:
        return self._rank_boxes(number, pixels, {0: box}, plan)[0]

    def _rank_boxes(self, number: int, pixels: Pixels, boxes: Mapping[int, Box], plan: Plan) -> dict[int, Ranking]:
        results = zip(boxes, self.classifiers[number].classify_boxes(pixels, boxes.values()), strict=True)
        return {index: self._make_ranking(number, result, plan) for index, result in results}

    def _make_ranking(self, number: int, result: Scores, plan: Plan) -> Ranking:
        logits, familiar = result
        scores = softmax(logits)
        best = np.argsort(-scores, kind="stable")[: plan.top_classes]
        taxa = tuple(self._labels.by_stage[number][index] for index in best)
        trained = self.classifiers[number].stage.trained_here
        targets = logits[[] if number else list(plan.targets)]
        return Ranking(taxa, tuple(scores[best].tolist()), tuple(targets.tolist()), familiar, trained)

    def _load(self, graph: str) -> Network:
        path = self._pack.folder / graph
        if self.precision in self._engine.precisions:  # a cluster's worker may be of another kind
            if self.precision != "int8":
                return self._engine.load(path, self.precision)
            if graph in self._int8:
                return self._engine.load(self._int8[graph], "int8")
        return self._engine.load(path, "fp32")
