"""From a frame's evidence to its answers, for packs that users train. Camera-trap packs have rules of their own."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Protocol

from spoorkit.core.boxes import iou
from spoorkit.core.observations import Detection, Kind, Observation, blank, kind_of, main_answer
from spoorkit.core.taxon import Taxon
from spoorkit.models.evidence import Evidence, Ranking
from spoorkit.models.manifest import ClassifierStage, DetectorStage
from spoorkit.models.pack import Pack

SURE_FROM = 0.5
"""Scores are calibrated, so below this an answer is more likely wrong than right."""
_WORTH_FOLLOWING = 0.4
"""As a share of the working threshold. Blur and unfamiliar animals make video score lower than photos."""


class Answers(Protocol):
    def __call__(self, evidence: Evidence) -> list[Observation]:
        """An answer for each box that holds something; failing that, one for the whole image."""

    def doubtful(self, evidence: Evidence) -> list[Observation]:
        """Guesses for boxes too weak to report from one frame, which a track through several may bear out."""

    def trusts(self, detection: Detection, /) -> bool: ...

    def taxon_of(self, category: str) -> Taxon: ...


def headline(answers: Answers, evidence: Evidence) -> tuple[str, bool]:
    """What rounding must not change: the frame's answer, and whether its neighbours may rely on it."""
    answer = main_answer(answers(evidence))
    return answer.group, answer.is_solid


def subject_of(pack: Pack) -> Kind:
    """The kind of those of the pack's labels that are not taxa."""
    return Kind([*pack.stages(DetectorStage), *pack.stages(ClassifierStage)][-1].subject)


@dataclass(frozen=True)
class PlainAnswers:
    pack: Pack

    def __call__(self, evidence: Evidence) -> list[Observation]:
        if evidence.whole_image:
            return [self.answer(evidence.whole_image)]
        answers = [
            self.answer(self.ranking(evidence, index), detection)
            for index, detection in enumerate(evidence.detections)
            if self.trusts(detection)
        ]
        if not answers:
            return [blank(1 - max((found.confidence for found in evidence.detections), default=0.0), "detector")]
        return [seen for seen in answers if seen.kind is not Kind.BLANK] or [
            blank(min(seen.score for seen in answers), "classifier")
        ]

    def doubtful(self, evidence: Evidence) -> list[Observation]:
        found, named_by_detector = evidence.detections, not self.pack.stages(ClassifierStage)
        return [
            Observation(Kind.UNKNOWN, _named(one.category), one.confidence, "detector", one)
            for at, one in enumerate(found)
            if named_by_detector
            and not self.trusts(one)
            and self.trusts(replace(one, confidence=one.confidence / _WORTH_FOLLOWING))
            and not iou(one.box, [better.box for better in found[:at]]).any()
        ]

    def trusts(self, detection: Detection) -> bool:
        return all(stage.trusts(detection) for stage in self.pack.stages(DetectorStage))

    def taxon_of(self, category: str) -> Taxon:
        return _named(category)

    def ranking(self, evidence: Evidence, index: int) -> Ranking:
        """The classifier's view of a box or, where there is none, the detector's."""
        return evidence.rankings.get(index) or _as_detected(evidence.detections[index])

    def answer(self, ranking: Ranking, detection: Detection | None = None) -> Observation:
        classifiers = self.pack.stages(ClassifierStage)
        taxon, score = ranking.taxa[0], ranking.scores[0]
        kind = kind_of(taxon, subject_of(self.pack))
        if not classifiers or (detection and ranking == _as_detected(detection)):
            return Observation(kind, taxon, score, "detector", detection)
        if not ranking.familiar:  # the calibration holds only for images like the training ones
            return Observation(Kind.UNKNOWN, taxon, score * SURE_FROM, "classifier+unfamiliar", detection)
        return Observation(kind if score >= SURE_FROM else Kind.UNKNOWN, taxon, score, "classifier", detection)


def _as_detected(found: Detection) -> Ranking:
    return Ranking((_named(found.category),), (found.confidence,))


@cache
def _named(category: str) -> Taxon:
    return Taxon.named((), category)
