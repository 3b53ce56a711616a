"""The answers of `spoorkit run` for one frame: SpeciesNet's, less the ways in which it loses animals and people."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from spoorkit.cameratrap.ensemble import CONFIDENT_BOX, LIKELY_CLASS, SURE_BOX, Ensemble, Verdict
from spoorkit.core.boxes import WHOLE_IMAGE
from spoorkit.core.observations import PLAUSIBLE_BOX, Detection, Kind, Observation, blank, kind_of
from spoorkit.core.options import Policy
from spoorkit.core.taxon import ANIMAL, BLANK, HUMAN, UNKNOWN, VEHICLE, Taxon
from spoorkit.models.answers import SURE_FROM
from spoorkit.models.evidence import Evidence, Ranking

CATEGORY_TAXA = {"animal": ANIMAL, "human": HUMAN, "vehicle": VEHICLE}
NO_BOX = Detection("animal", 0.0, WHOLE_IMAGE)
"""What the rules are shown when the detector found nothing."""

_SURE_BLANK = 0.9
_UNCLASSIFIED = Ranking((UNKNOWN,), (0.0,))


@dataclass(frozen=True)
class Judge:
    ensemble: Ensemble
    trusts: Callable[[Detection], bool]
    policy: Policy = "ensemble"
    detector_only: bool = False
    detection_threshold: float = PLAUSIBLE_BOX
    """With `detector_only`, an animal or vehicle box up to this confidence is `unknown`."""

    def __call__(self, evidence: Evidence) -> list[Observation]:
        """An answer for each box that holds something; failing that, one for the whole image."""
        answers = [
            self._for_box(detection, evidence.rankings.get(index) or evidence.whole_image or _UNCLASSIFIED)
            for index, detection in enumerate(evidence.detections)
            if self.trusts(detection)
        ]
        if found := [answer for answer in answers if answer.kind is not Kind.BLANK]:
            return found
        if answers:
            return [blank(min(answer.score for answer in answers), "classifier")]
        faintest = evidence.detections[0] if evidence.detections else NO_BOX
        if evidence.whole_image and evidence.whole_image.familiar:
            box = NO_BOX if evidence.whole_image.calibrated else faintest
            return [replace(self._for_box(box, evidence.whole_image), detection=None)]
        return [blank(1 - faintest.confidence, "detector")]

    def doubtful(self, evidence: Evidence) -> list[Observation]:
        return []  # its trusted boxes reach down to 0.1 already

    def taxon_of(self, category: str) -> Taxon:
        return CATEGORY_TAXA[category]

    def _for_box(self, detection: Detection, ranking: Ranking) -> Observation:
        """A likely person is never passed off as the dog at their feet. Monkeys do get people's boxes."""
        seen, confidence = self._answer(detection, ranking), detection.confidence
        likely_person = detection.category == "human" and (confidence > CONFIDENT_BOX or ranking.taxa[0].is_human)
        if likely_person and seen.kind in (Kind.ANIMAL, Kind.VEHICLE) and not _is_primate(seen.taxon):
            seen = Observation(Kind.UNKNOWN, HUMAN, confidence, "detector", detection)
        return seen if ranking is _UNCLASSIFIED else replace(seen, top_class=(ranking.taxa[0], ranking.scores[0]))

    def _trained_answer(self, detection: Detection, ranking: Ranking) -> Observation | None:
        """Calibrated scores need none of SpeciesNet's thresholds. None where its rules for a sure box apply."""
        top, score = ranking.taxa[0], ranking.scores[0]
        if top == BLANK and detection.category == "vehicle" and score > _SURE_BLANK:
            return blank(score, "classifier")
        if top == BLANK and detection.confidence > CONFIDENT_BOX:
            return None
        if detection.category != "animal" and detection.confidence > SURE_BOX:
            return None
        verdict = Verdict(top, score, "classifier")
        if score < SURE_FROM or not self.ensemble.permits(top):
            verdict = self.ensemble.decide_by_classifier(ranking)
        if verdict.taxon == UNKNOWN:
            return None
        kind = kind_of(verdict.taxon)
        unsure = verdict.score < SURE_FROM and "geofence" not in verdict.source
        from_the_scene_alone = detection is NO_BOX and kind is Kind.ANIMAL
        return Observation(Kind.UNKNOWN if unsure or from_the_scene_alone else kind, *verdict, detection)

    def _answer(self, detection: Detection, ranking: Ranking) -> Observation:
        category, confidence = detection.category, detection.confidence
        if self.detector_only and confidence > (PLAUSIBLE_BOX if category == "human" else self.detection_threshold):
            return Observation(Kind(category), CATEGORY_TAXA[category], confidence, "detector", detection)
        if not ranking.familiar:  # a trained classifier knows only its own classes
            ranking = _UNCLASSIFIED
        if ranking.calibrated and (seen := self._trained_answer(detection, ranking)):
            return seen
        if self.policy == "ensemble" or (category != "animal" and confidence > SURE_BOX):
            verdict = self.ensemble.decide(category, confidence, ranking)
        else:
            verdict = self.ensemble.decide_by_classifier(ranking)

        top, top_score = ranking.taxa[0], ranking.scores[0]
        # On an animal box, SpeciesNet never answers "human": it rolls a person up to Homo, primate or mammal.
        if verdict.taxon.is_human:
            verdict = verdict._replace(taxon=HUMAN)
        elif top.is_human and (top_score > LIKELY_CLASS or _is_primate(verdict.taxon)):
            verdict = Verdict(HUMAN, top_score, "classifier")
        elif verdict.taxon in (BLANK, UNKNOWN) and confidence > CONFIDENT_BOX:
            verdict = (
                Verdict(ANIMAL, confidence, "detector") if category == "animal" else verdict._replace(taxon=UNKNOWN)
            )

        if verdict.taxon != UNKNOWN:
            return Observation(kind_of(verdict.taxon), *verdict, detection)
        if category == "animal" and kind_of(top) in (Kind.ANIMAL, Kind.HUMAN) and self.ensemble.permits(top):
            return Observation(Kind.UNKNOWN, top, confidence * top_score, verdict.source, detection)
        if detection is NO_BOX:
            return Observation(Kind.UNKNOWN, ANIMAL, 1 - top_score, verdict.source)
        return Observation(Kind.UNKNOWN, CATEGORY_TAXA[category], confidence, "detector", detection)


def _is_primate(taxon: Taxon) -> bool:
    return taxon.lineage[1:2] == ("primates",)
