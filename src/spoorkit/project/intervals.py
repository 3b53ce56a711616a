"""Sets of time intervals, by deployment."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from spoorkit.core.clock import DAY_S
from spoorkit.project.ecology import Floats, Ints, pack_keys


@dataclass(frozen=True)
class Intervals:
    """Closed intervals in camera time, sorted by deployment and start. One deployment's are disjoint."""

    deployment_ids: Ints
    starts: Ints
    ends: Ints

    @classmethod
    def from_rows(cls, rows: Iterable[tuple[int, int, int]]) -> Self:
        """Build from (deployment id, start, end) rows in any order."""
        return cls(*np.array(sorted(rows), np.int64).reshape(-1, 3).T)

    @property
    def total_days(self) -> float:
        return float((self.ends - self.starts).sum() / DAY_S)

    def select(self, selection: NDArray[Any]) -> Intervals:
        return Intervals(self.deployment_ids[selection], self.starts[selection], self.ends[selection])

    def clip(self, first: int | None, after: int | None) -> Intervals:
        """Return the parts from `first` up to `after`; None means no bound."""
        lower, upper = first or 0, np.iinfo(np.int64).max if after is None else after
        clipped = Intervals(self.deployment_ids, self.starts.clip(min=lower), self.ends.clip(max=upper))
        return clipped.select((self.ends >= lower) & (self.starts < upper) & (lower < upper))

    def find_indices(self, deployment_ids: NDArray[np.integer], times: Ints) -> Ints:
        """Return the index of the interval that contains each time, or -1. The times are sorted like the intervals."""
        keys = pack_keys(deployment_ids, times)
        firsts = np.searchsorted(keys, pack_keys(self.deployment_ids, self.starts.clip(min=1)))
        afters = np.searchsorted(keys, pack_keys(self.deployment_ids, self.ends), "right")
        indices = np.full(len(keys), -1)
        for index in np.flatnonzero(afters > firsts).tolist():
            indices[firsts[index] : afters[index]] = index
        return indices

    def sum_days_by_deployment(self, size: int) -> Floats:
        """Return the days of each deployment id below `size`."""
        return np.bincount(self.deployment_ids, self.ends - self.starts, size) / DAY_S

    def sum_days_by_occasion(self, edges: Ints) -> Floats:
        """Return the days between each pair of consecutive `edges`, shape (len(edges) - 1,)."""
        starts, ends = np.sort(self.starts), np.sort(self.ends)

        def sum_elapsed(times: Ints) -> Ints:
            counts = np.searchsorted(times, edges)
            elapsed: Ints = counts * edges - np.append(0, np.cumsum(times))[counts]
            return elapsed

        return np.diff(sum_elapsed(starts) - sum_elapsed(ends)) / DAY_S
