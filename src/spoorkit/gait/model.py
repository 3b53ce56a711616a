"""A lameness model: members whose log-odds add up, and what it knows of the herd that it learnt from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from spoorkit.core.errors import SpoorkitError
from spoorkit.formats.npz import StoredAs, dump_arrays, load_arrays
from spoorkit.gait.network import STEPS, forward, mean_strides
from spoorkit.gait.strides import Numbers, middle
from spoorkit.gait.traits import Gaits, measure
from spoorkit.gait.walk import Walk

Strides = NDArray[np.float32]
_WILD = 2.5
"""In standard deviations. One odd measurement cannot count for more."""
_BATCH = 64


class Evidence(NamedTuple):
    """What the members read, by walk."""

    details: Numbers
    strides: Strides
    """By side first."""

    @classmethod
    def of(cls, walks: Sequence[Walk], gaits: Gaits | None = None) -> Self:
        return cls((gaits or measure(walks)).details, mean_strides(np.stack([walk.harmonics for walk in walks])))

    def rows(self, which: NDArray[Any] | slice) -> Evidence:
        return Evidence(self.details[which], self.strides[:, which])


@dataclass(frozen=True)
class Norms:
    """The herd's usual gait, which the members see each walk against. NaN for what its skeleton lacks."""

    centre: Annotated[Numbers, StoredAs("centre")]
    spread: Annotated[Numbers, StoredAs("spread")]
    stride_centre: Annotated[Strides, StoredAs("stride_centre")]
    stride_spread: Annotated[Strides, StoredAs("stride_spread")]
    ranges: Annotated[Numbers, StoredAs("ranges")]
    """For each trait, the range that holds eight sound walks in ten."""
    lean: Annotated[Numbers, StoredAs("lean")]
    """The limp that perspective alone gives, with the right side near."""

    def __call__(self, evidence: Evidence) -> Evidence:
        """A part that is lacking counts as usual."""
        details = np.nan_to_num((evidence.details - self.centre) / self.spread).clip(-_WILD, _WILD)
        strides = np.nan_to_num((evidence.strides - self.stride_centre) / self.stride_spread)
        return Evidence(details, strides.clip(-2 * _WILD, 2 * _WILD))

    def strangeness(self, details: Numbers, cows: int) -> float:
        """How far a herd's typical walk lies from this one's, over the distance that chance could give."""
        scores = middle((details - self.centre) / self.spread)
        return float(np.sqrt(np.nanmean(scores.clip(-6, 6) ** 2)) / (1 + 1.2 / math.sqrt(cows)))


@dataclass(frozen=True)
class Kernel:
    """A linear model of the details, plus a bump around each of some training walks."""

    relevance: Annotated[Numbers, StoredAs("relevance")]
    slopes: Annotated[Numbers, StoredAs("slopes")]
    landmarks: Annotated[Numbers, StoredAs("landmarks")]
    heights: Annotated[Numbers, StoredAs("heights")]

    def __call__(self, evidence: Evidence) -> Numbers:
        weighed = evidence.details * self.relevance
        return weighed @ self.slopes + bumps(weighed, self.landmarks) @ self.heights


def bumps(rows: Numbers, landmarks: Numbers) -> Numbers:
    apart = (rows**2).sum(1)[:, None] + (landmarks**2).sum(1) - 2 * rows @ landmarks.T
    return np.asarray(np.exp(-0.4 * apart))


@dataclass(frozen=True)
class Networks:
    """A few recurrent networks, each shown the stride and its mirror image."""

    relevance: Annotated[Strides, StoredAs("relevance")]
    weights: Annotated[Mapping[str, Strides], StoredAs("weights/")]

    def __call__(self, evidence: Evidence) -> Numbers:
        return self.run(evidence)[0]

    def run(self, evidence: Evidence) -> tuple[Numbers, Numbers]:
        """Log-odds, and the last layer's features."""
        answers, features, networks = [], [], len(self.weights["answer"])
        for start in range(0, len(evidence.details), _BATCH):
            batch = np.concatenate(evidence.strides[:, start : start + _BATCH] * self.relevance).swapaxes(0, 1)
            answer, last = forward(np, self.weights, np.broadcast_to(batch, (networks, STEPS, *batch.shape[1:])))
            answers.append(answer.reshape(2 * networks, -1).mean(0))
            features.append(np.hstack(last.reshape(networks, 2, -1, last.shape[-1]).mean(1)))
        return np.concatenate(answers).astype(np.float64), np.concatenate(features).astype(np.float64)


@dataclass(frozen=True)
class Forest:
    """Trees as arrays of nodes, in which a leaf leads to itself. It reads the details, or the networks' features."""

    roots: Annotated[NDArray[np.intp], StoredAs("roots")]
    children: Annotated[NDArray[np.intp], StoredAs("children")]
    columns: Annotated[NDArray[np.intp], StoredAs("columns")]
    cuts: Annotated[Numbers, StoredAs("cuts")]
    shares: Annotated[Numbers, StoredAs("shares")]
    relevance: Annotated[Strides, StoredAs("relevance")]
    weights: Annotated[Mapping[str, Strides], StoredAs("weights/")]

    def __call__(self, evidence: Evidence) -> Numbers:
        rows = Networks(self.relevance, self.weights).run(evidence)[1] if self.weights else evidence.details
        rows, nodes = rows.astype(np.float32), np.tile(self.roots, (len(rows), 1))
        for _ in range(DEEPEST_TREE):
            nodes = self.children[nodes, (np.take_along_axis(rows, self.columns[nodes], 1) > self.cuts[nodes]) * 1]
        share = self.shares[nodes].mean(1).clip(0.02, 0.98)
        return np.asarray(np.log(share / (1 - share)))


DEEPEST_TREE = 12
Member = Kernel | Networks | Forest
_MEMBER_TYPES: dict[str, type[Member]] = {"Kernel": Kernel, "Networks": Networks, "Forest": Forest}
"""By the name stored in the array `kinds`."""


@dataclass(frozen=True)
class Scale:
    """From log-odds to the vet's scores, so that the score and the probability never disagree."""

    ends: Annotated[Numbers, StoredAs("ends")]
    """The lowest score, the boundary between sound and lame, and the highest. NaN where no scores were given."""
    slopes: Annotated[Numbers, StoredAs("slopes")]
    """Scores for each unit of log-odds, below the boundary and above."""

    def __call__(self, log_odds: Numbers) -> Numbers:
        lowest, boundary, highest = self.ends
        return np.asarray((boundary + log_odds * self.slopes[(log_odds > 0) * 1]).clip(lowest, highest))


@dataclass(frozen=True)
class LamenessModel:
    norms: Norms
    members: Sequence[Member]
    blend: Numbers
    """A weight for each member, and then an offset."""
    scale: Scale
    learnt_from: NDArray[np.uint64]
    """A digest of each walk and each cow's name, by which an evaluation knows them again."""

    def log_odds(self, evidence: Evidence) -> Numbers:
        standard = self.norms(evidence)
        return np.asarray(self.blend[:-1] @ [member(standard) for member in self.members] + self.blend[-1])

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {"blend": self.blend, "learnt_from": self.learnt_from}
        stored_names = {member_type: name for name, member_type in _MEMBER_TYPES.items()}
        arrays["kinds"] = np.array([stored_names[type(member)] for member in self.members])
        for prefix, part in (("norms", self.norms), ("scale", self.scale), *enumerate(self.members)):
            arrays |= dump_arrays(part, f"{prefix}/")
        np.savez_compressed(path, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with np.load(path, allow_pickle=False) as arrays:
                return cls(
                    norms=load_arrays(Norms, arrays, "norms/"),
                    members=[
                        load_arrays(_MEMBER_TYPES[name], arrays, f"{index}/")
                        for index, name in enumerate(arrays["kinds"])
                    ],
                    blend=arrays["blend"],
                    scale=load_arrays(Scale, arrays, "scale/"),
                    learnt_from=arrays["learnt_from"],
                )
        except (KeyError, ValueError, BadZipFile) as error:
            raise SpoorkitError(f"{path} does not hold a lameness model: {error}") from error


def probability_of(log_odds: Numbers) -> Numbers:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)
