"""Learn, from held-out queries, what each clue is worth and where a census should stop joining."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.options import EXPECTED_NEW
from spoorkit.individuals.census import CEILING, build_tree, count_at, pair_clues
from spoorkit.individuals.gallery import Sighting
from spoorkit.individuals.matching import Clues, Known, log_odds, probabilities
from spoorkit.models.manifest import Matching
from spoorkit.train.linear import Matrix
from spoorkit.train.scores import Attempt

_RIVALS, _ENOUGH_NEW = 50, 20
_MOST_QUERIES, _MOST_IN_CENSUS = 400, 40
_WORTH_KEYPOINTS = 0.05
_LEAST_CENSUS_ERROR = 0.1


class _Trial(NamedTuple):
    query: int
    truth: str
    names: list[str]
    """The likeliest known animals, and the true one."""
    clues: Clues
    known: int
    """How many animals were searched."""


@dataclass
class Rehearsal:
    """Held-out queries put to galleries, over one or more splits."""

    photos: bool
    keypoints: bool = False
    trials: list[_Trial] = field(default_factory=list)
    last_split: list[Sighting] = field(default_factory=list)
    censuses: list[tuple[Clues, int]] = field(default_factory=list)

    def add(self, gallery: Sequence[Sighting], queries: dict[int, list[Sighting]], random: np.random.Generator) -> None:
        known = Known(gallery, self.photos, (lambda one: one.keypoints) if self.keypoints else None)
        self.last_split = [*gallery, *(one for query in queries.values() for one in query)]
        strangers = []
        for number in random.permutation(list(queries))[:_MOST_QUERIES].tolist():
            query = queries[number]
            clues = known.clues(query, known.species == query[0].species)
            searched = np.flatnonzero(~np.isnan(clues[:, 0]))
            order = searched[np.argsort(-clues[searched, 0])]
            kept = order[(np.arange(len(order)) < _RIVALS) | (known.names[order] == query[0].individual)]
            if len(kept):
                self.trials.append(
                    _Trial(number, query[0].individual, known.names[kept].tolist(), clues[kept], len(order))
                )
            if query[0].individual not in known.names:
                strangers.append(query)
        for species in sorted({query[0].species for query in strangers}):
            herd = [query for query in strangers if query[0].species == species][:_MOST_IN_CENSUS]
            if len(herd) > 1:
                animals = len({query[0].individual for query in herd})
                self.censuses.append((pair_clues(herd, self.photos, self.keypoints), animals))

    def fit(self) -> Matching:
        """Keypoints cost time and space, so they get a weight only where they earn it."""
        returning = [trial for trial in self.trials if trial.truth in trial.names]
        if not returning:
            raise SpoorkitError("No animal has sightings to be checked on. Give some animals a second trail or photo.")
        trials = list(self.trials)
        if len(trials) - len(returning) < _ENOUGH_NEW:
            # With its animal struck out, a query stands in for a new one, though it is easier to tell than a real one.
            trials += [_struck_out(trial) for trial in returning if len(trial.names) > 1]
        loss, matching = _weigh(trials, (True, not self.photos, False))
        if self.keypoints:
            with_keypoints = _weigh(trials, (True, False, True))
            matching = with_keypoints[1] if with_keypoints[0] < (1 - _WORTH_KEYPOINTS) * loss else matching
        return self._with_census_cut(matching)

    def attempts(self, matching: Matching) -> list[Attempt]:
        found = []
        for trial in self.trials:
            odds = log_odds(trial.clues, matching)
            chances = probabilities(np.pad(odds, (0, trial.known - len(odds)), constant_values=-np.inf))
            ranked = [trial.names[place] for place in np.argsort(-odds)[:5]]
            found.append(
                Attempt(
                    trial.query,
                    trial.truth,
                    trial.truth in trial.names,
                    ranked,
                    float(chances[:-1].max()),
                    float(chances[-1]),
                )
            )
        return found

    def census_errors(self, matching: Matching) -> list[float]:
        return [
            abs(count_at(build_tree(clues, matching), matching.census_cut) / animals - 1)
            for clues, animals in self.censuses
        ]

    def _with_census_cut(self, matching: Matching) -> Matching:
        if not self.censuses:
            return matching.model_copy(update={"census_error": 1.0})
        trees = [(build_tree(clues, matching), animals) for clues, animals in self.censuses]
        joins = CEILING - np.concatenate([tree[:, 2] for tree, _ in trees])
        cuts = np.linspace(min(joins.min(), 0), max(joins.max(), 0) + 0.1, 200)
        errors = np.array(
            [np.mean([abs(count_at(tree, cut) / animals - 1) for tree, animals in trees]) for cut in cuts]
        )
        # The middle of the good cuts, since the very best is partly luck.
        matching = matching.model_copy(update={"census_cut": float(np.median(cuts[errors <= errors.min() + 0.02]))})
        # A few censuses fitted this cut, so their errors understate it; the rate of wrong matches does not.
        wrong = np.mean([one.ranked[0] != one.truth for one in self.attempts(matching) if one.known])
        error = max(_LEAST_CENSUS_ERROR, float(np.quantile(self.census_errors(matching), 0.9)), float(wrong))
        return matching.model_copy(update={"census_error": error})


def as_queries(sightings: Sequence[Sighting], numbers: Sequence[int]) -> dict[int, list[Sighting]]:
    queries: dict[int, list[Sighting]] = {}
    for number, one in zip(numbers, sightings, strict=True):
        queries.setdefault(int(number), []).append(replace(one))
    return queries


def _struck_out(trial: _Trial) -> _Trial:
    place = trial.names.index(trial.truth)
    names = trial.names[:place] + trial.names[place + 1 :]
    return trial._replace(names=names, clues=np.delete(trial.clues, place, 0), known=trial.known - 1)


def _weigh(trials: Sequence[_Trial], used: tuple[bool, bool, bool]) -> tuple[float, Matching]:
    width = max(len(trial.names) for trial in trials)
    clues, prior = np.zeros((len(trials), width, 3)), np.full((len(trials), width), -1e4)
    for row, trial in enumerate(trials):
        clues[row, : len(trial.names)] = trial.clues
        prior[row, : len(trial.names)] = np.log((1 - EXPECTED_NEW) / trial.known / EXPECTED_NEW)
    truth = np.array([trial.names.index(trial.truth) if trial.truth in trial.names else width for trial in trials])
    real = clues[prior > -1e4]
    centre, spread, new = real.mean(0), real.std(0) + 1e-6, truth == width
    shares = np.where(new, EXPECTED_NEW / max(new.sum(), 1), (1 - EXPECTED_NEW) / (~new).sum())
    # A prior on the weights, worth about one query, keeps a flawless rehearsal from claiming certainty.
    restraint = 0.02 / len({trial.query for trial in trials})

    def loss(values: Matrix) -> float:
        logits = np.pad((clues - centre) / spread @ values[:3] + values[3] + prior, ((0, 0), (0, 1)))
        return float(
            -shares @ log_softmax(logits, axis=1)[np.arange(len(truth)), truth] + restraint * values[:3] @ values[:3]
        )

    signs = (0.05, None), (None, 0), (0, None)
    bounds = [sign if use else (0, 0) for sign, use in zip(signs, used, strict=True)]
    best = minimize(loss, [1.0, 0, 0, 0], bounds=[*bounds, (-100, 100)])
    likeness, distance, keypoints = weights = best.x[:3] / spread
    return best.fun, Matching(
        likeness=likeness, distance=distance, keypoints=keypoints, offset=best.x[3] - weights @ centre
    )
