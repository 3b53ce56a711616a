"""How many animals made a set of unknown trails: join the most alike until the odds fall below the pack's cut."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from spoorkit.individuals.gallery import Sighting
from spoorkit.individuals.matching import Clues, Known, log_odds
from spoorkit.models.manifest import Matching

CEILING = 1000.0
"""Clustering wants distances, so a tree's heights are this less the log-odds."""


class Census(NamedTuple):
    animals: list[int]
    """For each query, a number from 1."""
    low: int
    high: int
    tree: NDArray[np.float64]
    """In SciPy's linkage format."""

    @property
    def size(self) -> int:
        return max(self.animals)


def pair_clues(queries: Sequence[Sequence[Sighting]], photos: bool, keypoints: bool) -> Clues:
    everyone = [
        replace(one, individual=str(number), species="") for number, query in enumerate(queries) for one in query
    ]
    known = Known(everyone, photos, (lambda one: one.keypoints) if keypoints else None)
    clues = np.stack([known.clues(query) for query in queries])
    paired: Clues = (clues + clues.transpose(1, 0, 2)) / 2
    return paired


def build_tree(clues: Clues, matching: Matching) -> NDArray[np.float64]:
    if len(clues) < 2:
        return np.empty((0, 4))
    # Trails with no foot in common are joined only through a third.
    odds = np.nan_to_num(log_odds(clues, matching).astype(np.float64), nan=matching.census_cut - 1e-3)
    tree: NDArray[np.float64] = linkage(squareform((CEILING - odds).clip(0), checks=False), "average")
    return tree


def count_at(tree: NDArray[np.float64], cut: float) -> int:
    return 1 + int((CEILING - tree[:, 2] < cut).sum())


def take_census(queries: Sequence[Sequence[Sighting]], matching: Matching, photos: bool) -> Census:
    """The interval covers the error seen on validation, and any join that was close to the cut."""
    tree, cut = build_tree(pair_clues(queries, photos, matching.keypoints > 0), matching), matching.census_cut
    clusters = fcluster(tree, CEILING - cut, "distance").tolist() if len(tree) else [1]
    numbers = {cluster: number for number, cluster in enumerate(dict.fromkeys(clusters), 1)}
    count, error = len(numbers), matching.census_error
    low = min(count_at(tree, cut - 1), round(count / (1 + error)))
    high = max(count_at(tree, cut + 1), math.ceil(count / max(1 - error, 0.1) - 0.25))
    return Census([numbers[cluster] for cluster in clusters], max(1, low), min(len(queries), high), tree)
