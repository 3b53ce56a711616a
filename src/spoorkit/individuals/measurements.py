"""Turn footprint measurements into vectors in which one animal's prints lie close together."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from spoorkit.core.errors import SpoorkitError
from spoorkit.formats.measurements import Prints, Texts
from spoorkit.formats.npz import StoredAs, dump_arrays, load_arrays
from spoorkit.individuals.gallery import Sighting

Numbers = NDArray[np.floating[Any]]
_WILD = 8.0
"""A value this many deviations out, in an otherwise ordinary row, is a slip of the pen."""


@dataclass(frozen=True)
class PrintModel:
    feet: Annotated[Texts, StoredAs("feet")]
    centres: Annotated[Numbers, StoredAs("centres")]
    """The mean print of each foot."""
    spread: Annotated[Numbers, StoredAs("spread")]
    precision: Annotated[Numbers, StoredAs("precision")]
    """Of the standardised columns, from which a missing value is told by the others in its row."""
    projection: Annotated[Numbers, StoredAs("projection")]
    sex: Annotated[Numbers, StoredAs("sex")]
    """Weights for the log-odds of a female, the last being the offset; empty if sex was not learnt."""

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with np.load(path, allow_pickle=False) as arrays:
                return load_arrays(cls, arrays)
        except (KeyError, ValueError, BadZipFile) as error:
            raise SpoorkitError(f"{path} does not hold a model of footprint measurements: {error}") from error

    def save(self, path: Path) -> None:
        np.savez(path, **dump_arrays(self))

    def standardised(self, values: Numbers, feet: Texts) -> Numbers:
        scores: Numbers = (values - self.centres[np.searchsorted(self.feet, feet)]) / self.spread
        wild = np.abs(scores) > _WILD
        scores[wild & (wild.mean(1, keepdims=True) <= 0.1)] = np.nan
        for row in np.flatnonzero(np.isnan(scores).any(1)):
            gaps = np.isnan(scores[row])
            pull = self.precision[np.ix_(gaps, ~gaps)] @ scores[row, ~gaps]
            scores[row, gaps] = -np.linalg.solve(self.precision[np.ix_(gaps, gaps)], pull)
        return scores

    def sightings(self, prints: Prints) -> list[Sighting]:
        vectors = (self.standardised(prints.values, prints.foot) @ self.projection).astype(np.float32)
        return [
            Sighting(hashlib.sha256(values.tobytes()).hexdigest(), vector, str(individual), part=str(foot))
            for values, vector, individual, foot in zip(
                prints.values, vectors, prints.individual, prints.foot, strict=True
            )
        ]

    def female_probability(self, query: list[Sighting]) -> float | None:
        if not len(self.sex):
            return None
        odds = np.mean([one.vector for one in query], axis=0) @ self.sex[:-1] + self.sex[-1]
        return float((1 + np.tanh(odds / 2)) / 2)

    def fitting(self, prints: Prints, columns: tuple[str, ...], notes: list[str]) -> Prints:
        """The prints as this model takes them, or an error that says how the table differs."""
        prints = prints.only(columns)
        absent = [column for column, values in zip(columns, prints.values.T, strict=True) if np.isnan(values).all()]
        if len(absent) > len(columns) / 4:
            raise SpoorkitError(
                f"{prints.path} lacks {len(absent)} of the pack's {len(columns)} measurements, "
                f"such as {', '.join(absent[:5])}."
            )
        if absent:
            notes.append(f"The table lacks {', '.join(absent)}; they are estimated from the other columns.")
        named = set(prints.foot) - {""}
        if len(self.feet) == 1 and (not named or (len(named) == 1 and not self.feet[0])):
            prints = replace(prints, foot=np.repeat(self.feet, len(prints.foot)))
        like = np.isin(prints.foot, self.feet)
        if not like.any():
            known = f"knows only these feet: {', '.join(self.feet)}" if self.feet[-1] else "was trained on one foot"
            raise SpoorkitError(f"Only like feet are compared, and the pack {known}. Check the table's foot column.")
        if not like.all():
            notes.append(f"Left out {(~like).sum():,} rows of feet that the pack does not know.")
        prints = with_enough_values(prints.rows(like), notes)
        if np.nanmedian(np.abs(prints.values - self.centres.mean(0)) / self.spread) > _WILD:
            raise SpoorkitError(
                f"The values in {prints.path} are far from the pack's. Check the species and the units."
            )
        return prints


def with_enough_values(prints: Prints, notes: list[str]) -> Prints:
    missing = np.isnan(prints.values)
    enough = missing.mean(1) <= 0.5
    if not enough.any():
        raise SpoorkitError(f"Every row of {prints.path} lacks most of its measurements.")
    if not enough.all():
        notes.append(f"Left out {(~enough).sum():,} rows that lack most of their measurements.")
    if gaps := missing[enough].sum():
        notes.append(f"Estimated {gaps:,} missing values from the others in their rows.")
    return prints.rows(enough)
