"""Compare a query, which is one or more sightings of one animal, with the known animals."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spoorkit.core.options import EXPECTED_NEW
from spoorkit.individuals.gallery import Sighting, Vectors
from spoorkit.individuals.keypoints import Keypoints, agreement
from spoorkit.models.classifier import softmax
from spoorkit.models.manifest import Matching

Clues = NDArray[np.float32]
"""For each known animal: likeness, distance and keypoints, as in `Matching`. NaN where no like parts were seen."""
_LARGE_GALLERY = 20_000
_QUERY_PHOTOS = 4


class Candidate(NamedTuple):
    individual: str
    species: str
    score: float
    """The chance that the query is this animal."""
    nearest: list[str]
    """The keys of its sightings that are most like the query."""


class Verdict(NamedTuple):
    candidates: list[Candidate]
    new_probability: float


class _Part(NamedTuple):
    """The animals of which one part was seen, with the direction and length of each one's mean vector."""

    animals: NDArray[np.intp]
    directions: Vectors
    lengths: Vectors
    counts: Vectors


class Known:
    """Known animals, ready to be searched.

    With `photos`, a query's likeness is the mean of its photos', so that one calibration serves for any number
    of them. Prints are averaged first, which cancels the noise of soft ground.
    """

    def __init__(
        self, sightings: Sequence[Sighting], photos: bool, keypoints_of: Callable[[Sighting], bytes] | None = None
    ) -> None:
        self._photos, self._keypoints_of = photos, keypoints_of
        by_animal: dict[tuple[str, str], list[Sighting]] = defaultdict(list)
        for one in sightings:
            by_animal[one.species, one.individual].append(one)
        self.species, self.names = (np.array([pair[side] for pair in by_animal], np.str_) for side in (0, 1))
        self.every_species = {species for species, _ in by_animal}
        self._members = list(by_animal.values())
        self._shortlist = (10, 2) if len(sightings) > _LARGE_GALLERY else (30, 4)
        self._parts = {part: self._part(part) for part in {one.part for one in sightings}}

    def _part(self, part: str) -> _Part:
        owned = [(animal, one.vector) for animal, own in enumerate(self._members) for one in own if one.part == part]
        animals, starts, counts = np.unique([animal for animal, _ in owned], return_index=True, return_counts=True)
        sums = np.add.reduceat(np.stack([vector for _, vector in owned]), starts)
        lengths = np.sqrt(np.einsum("ij,ij->i", sums, sums)).clip(1e-9)
        sums /= lengths[:, None]
        return _Part(animals, sums, (lengths / counts).astype(np.float32), counts.astype(np.float32))

    def clues(self, query: Sequence[Sighting], allowed: NDArray[np.bool_] | None = None) -> Clues:
        sums = np.zeros((4, len(self.names)), np.float32)
        for part in sorted({one.part for one in query} & self._parts.keys()):
            vectors = [one.vector for one in query if one.part == part]
            mean, known = np.mean(vectors, axis=0), self._parts[part]
            along, length = known.directions @ mean, float(np.linalg.norm(mean))
            noise = 1 / len(vectors) + 1 / known.counts
            where = slice(None) if len(self._parts) == 1 else known.animals
            sums[0, where] += along / (1 if self._photos else max(length, 1e-9)) / noise
            if not self._photos:
                squared = (length**2 + known.lengths**2 - 2 * along * known.lengths) / len(mean)
                sums[1, where] += np.log(squared.clip(1e-3)) / noise
            sums[3, where] += 1 / noise
        with np.errstate(invalid="ignore"):
            clues: Clues = (sums[:3] / sums[3]).T
        if allowed is not None:
            clues[~allowed] = np.nan
        if self._keypoints_of:
            self._add_keypoints(query, clues, self._keypoints_of)
        return clues

    def _add_keypoints(self, query: Sequence[Sighting], clues: Clues, stored: Callable[[Sighting], bytes]) -> None:
        animals, each = self._shortlist
        spread = query[:: math.ceil(len(query) / _QUERY_PHOTOS)]
        asked = [Keypoints.parse(one.keypoints or stored(one)) for one in spread]
        for animal in _best(clues[:, 0], animals):
            theirs = [Keypoints.parse(stored(one)) for one in self._nearest(query, animal, each)]
            clues[animal, 2] = max(agreement(one, other) for one in asked for other in theirs)

    def identify(
        self,
        query: Sequence[Sighting],
        matching: Matching,
        ranks: int,
        species: Collection[str] | None = None,
        expected_new: float = EXPECTED_NEW,
    ) -> Verdict:
        """`species`, if given, are the only ones searched."""
        allowed = np.ones(len(self.names), bool) if species is None else np.isin(self.species, list(species))
        odds = log_odds(self.clues(query, allowed), matching)
        chances = np.zeros(len(allowed) + 1)
        chances[np.append(allowed, True)] = probabilities(odds[allowed], expected_new)
        candidates = [
            Candidate(
                str(self.names[animal]),
                str(self.species[animal]),
                float(chances[animal]),
                [one.key for one in self._nearest(query, animal, 3)],
            )
            for animal in _best(odds, ranks)
        ]
        return Verdict(candidates, float(chances[-1]))

    def _nearest(self, query: Sequence[Sighting], animal: int, most: int) -> list[Sighting]:
        mean = np.mean([one.vector for one in query], axis=0)
        return sorted(self._members[animal], key=lambda one: -float(one.vector @ mean))[:most]


def log_odds(clues: Clues, matching: Matching) -> NDArray[np.float32]:
    odds: NDArray[np.float32] = clues @ np.array([matching.likeness, matching.distance, matching.keypoints], np.float32)
    return odds + np.float32(matching.offset)


def probabilities(odds: NDArray[np.float32], expected_new: float = EXPECTED_NEW) -> NDArray[np.float32]:
    """For each known animal, and last for a new one. An animal that could not be compared keeps its prior."""
    prior = math.log((1 - expected_new) / max(len(odds), 1))
    return softmax(np.append(np.where(np.isnan(odds), 0, odds) + prior, np.float32(math.log(expected_new))))


def _best(values: NDArray[np.float32], most: int) -> list[int]:
    top = np.argpartition(-values, most)[:most] if len(values) > most else np.arange(len(values))
    return [int(place) for place in top[np.argsort(-values[top], kind="stable")] if not np.isnan(values[place])]
