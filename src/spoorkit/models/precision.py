"""Use fewer bits without changing answers: check them against fp32, and find the frames where rounding could matter."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spoorkit.core.boxes import WHOLE_IMAGE
from spoorkit.core.errors import SpoorkitError
from spoorkit.media.photo import Pixels
from spoorkit.models.classifier import softmax
from spoorkit.models.detector import letterbox
from spoorkit.models.engines.base import Precision
from spoorkit.models.evidence import Evidence, Ranking
from spoorkit.models.looker import Looker
from spoorkit.models.manifest import ClassifierStage, DetectorStage
from spoorkit.models.pack import Pack

CHECK_FRAMES = 3
_TOP_SCORES = 20
# Past this, so many frames would be run twice that fp32 alone is quicker.
_MAX_DRIFT = 0.5
_SAFETY, _BROKEN = 3.0, 9.0
_BOXES_VARIED, _CLASSES_VARIED = 10, 2


class Drift(NamedTuple):
    """How far rounding typically moves each stage's best scores, in log-odds."""

    detector: float
    classifier: float

    @property
    def acceptable(self) -> bool:
        return max(self) <= _MAX_DRIFT

    def margins(self, pack: Pack) -> Drift:
        """The largest moves to allow for. A few frames can understate them, so the pack's own figure is a floor."""
        return Drift(
            max([_SAFETY * self.detector, *(stage.rounding_margin for stage in pack.stages(DetectorStage))]),
            max([_SAFETY * self.classifier, *(stage.rounding_margin for stage in pack.stages(ClassifierStage))]),
        )


def measure_drift(frames: Sequence[Pixels], precision: Precision, looker: Callable[[Precision], Looker]) -> Drift:
    """Raw scores are compared, not boxes, so that empty frames tell as much as full ones."""
    exact = _scores(frames, looker("fp32"))
    try:
        rounded = _scores(frames, looker(precision))
    except SpoorkitError:  # fp16 overflows in some networks
        return Drift(_BROKEN, _BROKEN)
    errors = [_typical_error(*pair) for pair in zip(exact, rounded, strict=True)]
    return Drift(errors[0], max(errors[1:], default=0.0))


def _scores(frames: Sequence[Pixels], looker: Looker) -> list[list[NDArray[np.float32]]]:
    """The detector's for each frame, then each classifier's."""
    detector = looker.detector
    return [
        [detector.run(letterbox(frame, detector.stage))["scores"].ravel() for frame in frames] if detector else [],
        *([softmax(classifier(frame, WHOLE_IMAGE).logits) for frame in frames] for classifier in looker.classifiers),
    ]


def _typical_error(exact: Sequence[NDArray[np.float32]], rounded: Sequence[NDArray[np.float32]]) -> float:
    if not exact:
        return 0.0
    # By rank, not position: two candidates for one box may swap places without changing any answer.
    best = np.array([[np.sort(scores)[-_TOP_SCORES:] for scores in run] for run in (exact, rounded)], np.float64)
    odds = np.log(best.clip(1e-6, 1) / (1 - best).clip(1e-6, 1))
    return float(np.sqrt(np.mean((odds[0] - odds[1]) ** 2)))


def is_borderline(evidence: Evidence, margins: Drift, answer: Callable[[Evidence], Hashable]) -> bool:
    """Whether scores that much higher or lower would give another answer."""
    given = answer(evidence)
    return any(answer(variant) != given for variant in _variants(evidence, margins))


def _variants(evidence: Evidence, margins: Drift) -> Iterator[Evidence]:
    for sign in (1, -1):
        factor = math.exp(sign * margins.detector)
        moved = tuple(replace(box, confidence=_scaled(box.confidence, factor)) for box in evidence.detections)
        yield replace(evidence, detections=moved)
        if len(moved) > 1 and moved[1].confidence > evidence.detections[0].confidence:  # a near tie for best box
            rankings = {{0: 1, 1: 0}.get(index, index): ranking for index, ranking in evidence.rankings.items()}
            yield replace(
                evidence, detections=(moved[1], evidence.detections[0], *evidence.detections[2:]), rankings=rankings
            )
        factor = math.exp(sign * margins.classifier)
        for place in range(_CLASSES_VARIED):
            if evidence.whole_image:
                yield replace(evidence, whole_image=_class_scaled(evidence.whole_image, place, factor))
            for index, ranking in islice(evidence.rankings.items(), _BOXES_VARIED):
                yield replace(evidence, rankings=evidence.rankings | {index: _class_scaled(ranking, place, factor)})


def _scaled(score: float, odds_factor: float) -> float:
    return score * odds_factor / (1 + score * (odds_factor - 1))


def _class_scaled(ranking: Ranking, place: int, odds_factor: float) -> Ranking:
    scores = [score * odds_factor if index == place else score for index, score in enumerate(ranking.scores)]
    total = 1 + sum(scores) - sum(ranking.scores)
    ordered = sorted(zip(ranking.taxa, scores, strict=True), key=lambda pair: -pair[1])
    return replace(
        ranking, taxa=tuple(taxon for taxon, _ in ordered), scores=tuple(score / total for _, score in ordered)
    )
