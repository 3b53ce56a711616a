"""Let an event's clear views name the animal in its poor ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from spoorkit.core.observations import Kind, Observation
from spoorkit.core.taxon import Taxon
from spoorkit.models.evidence import Ranking

_VOTE_SCORE = 0.5
_VOTES_TO_REFINE = 2
_SHARE_TO_REFINE = 0.8
_VOTES_TO_OVERRULE = 4
# A lone species is overruled only if the classifier half saw the common one there. A fox among deer stays a fox.
_RUNNER_UP_SCORE = 0.05


def smooth(event: Sequence[tuple[Observation, Ranking | None]]) -> list[Observation]:
    """The event's answers in the same order. Blanks, people, vehicles and repeating boxes are left alone."""
    voters = [seen for seen, _ in event if seen.kind is Kind.ANIMAL and seen.score >= _VOTE_SCORE and seen.is_solid]
    votes = Counter(seen.taxon for seen in voters)
    finest = {taxon: count for taxon, count in votes.items() if not any(other.refines(taxon) for other in votes)}
    scores = {taxon: fmean(seen.score for seen in voters if seen.taxon == taxon) for taxon in finest}
    smoothed = []
    for seen, ranking in event:
        if taxon := _better_taxon(seen, ranking, finest):
            score = min(seen.score, scores[taxon])
            seen = replace(seen, kind=Kind.ANIMAL, taxon=taxon, score=score, source=f"{seen.source}+event")
        smoothed.append(seen)
    return smoothed


def _better_taxon(seen: Observation, ranking: Ranking | None, votes: dict[Taxon, int]) -> Taxon | None:
    if seen.repeated or seen.kind not in (Kind.ANIMAL, Kind.UNKNOWN) or not votes or "geofence" in seen.source:
        return None
    if seen.kind is Kind.UNKNOWN:
        fitting = [
            taxon for taxon in votes if seen.detection and seen.detection.confidence and seen.taxon.includes(taxon)
        ]
    else:
        fitting = [taxon for taxon in votes if taxon.refines(seen.taxon)]
    for taxon in fitting:
        if votes[taxon] >= max(_VOTES_TO_REFINE, _SHARE_TO_REFINE * sum(votes[other] for other in fitting)):
            return taxon
    common = max(votes, key=votes.__getitem__)
    if ranking and seen.kind is Kind.ANIMAL and votes.get(seen.taxon) == 1 and votes[common] >= _VOTES_TO_OVERRULE:
        doubt = sum(score for taxon, score in zip(ranking.taxa, ranking.scores, strict=True) if common.includes(taxon))
        return common if doubt >= _RUNNER_UP_SCORE else None
    return None
