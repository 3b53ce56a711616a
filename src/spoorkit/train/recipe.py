"""How hard to train, and where unfinished work is kept."""

import math
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spoorkit.core.choices import check_choice
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.options import Effort
from spoorkit.core.reporter import Reporter
from spoorkit.formats.files import replacing
from spoorkit.models.home import cache_folder, key_of

# Raised when a change makes cached features or checkpoints wrong.
_VERSION = 2
_BATCH = 16
_LARGEST_SEED = 2**32 - 1  # scikit-learn's
_MOST_STEPS = {"quick": 300, "full": 2000}
TERA = 1e12
"""Work is planned in operations, not seconds, so that a seed gives the same model on a fast and a slow machine.
Two cores without AVX-512 do about one of these in seven seconds."""


@dataclass(frozen=True)
class Recipe:
    effort: Effort
    seed: int
    epochs: int | None
    reporter: Reporter
    notes: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    _checkpoints: list[Path] = field(default_factory=list)
    _said: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        check_choice("effort", self.effort, Effort)
        if not 0 <= self.seed <= _LARGEST_SEED:
            raise SpoorkitError(f"The seed must be from 0 to {_LARGEST_SEED:,}.")
        if self.epochs is not None and self.epochs < 1:
            raise SpoorkitError("The epochs must be 1 or more.")

    @property
    def full(self) -> bool:
        return self.effort == "full"

    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def steps(self, quick_work: float, full_work: float, work_each: float, steps_in_a_pass: float) -> int:
        """As many as the effort allows, unless the user has asked for a number of passes."""
        if self.epochs:
            return math.ceil(self.epochs * steps_in_a_pass)
        return math.ceil(min((full_work if self.full else quick_work) / work_each, _MOST_STEPS[self.effort]))

    def say_notes(self) -> None:
        for note in self.notes:
            if note not in self._said:
                self._said.add(note)
                self.reporter.say(note)

    def checkpoint(self, *what: object) -> Path:
        self._checkpoints.append(_folder(*what, self.effort, self.seed, self.epochs) / "checkpoint.pt")
        return self._checkpoints[-1]

    def cached(
        self,
        title: str,
        what: object,
        count: int,
        compute: Callable[[NDArray[np.intp]], NDArray[np.float32]],
        chunk: int = 64,
    ) -> NDArray[np.float32]:
        """`compute` over `count` items, a batch at a time. What an earlier run got through is not done again."""
        folder, parts = _folder(what), []
        with self.reporter.task(title, count, "files") as advance:
            for start in range(0, count, chunk):
                path, items = folder / f"{start}.npy", np.arange(start, min(start + chunk, count))
                if not path.exists():
                    found = [compute(batch) for batch in np.split(items, range(_BATCH, len(items), _BATCH))]
                    with replacing(path) as scratch:
                        np.save(scratch, np.concatenate(found))
                parts.append(np.load(path))
                advance(len(items))
        return np.concatenate(parts)

    def finish(self) -> None:
        """Delete this run's checkpoints."""
        for checkpoint in self._checkpoints:
            shutil.rmtree(checkpoint.parent, ignore_errors=True)


def _folder(*what: object) -> Path:
    folder = cache_folder("training") / key_of(_VERSION, *what)
    folder.mkdir(exist_ok=True)
    folder.touch()
    return folder
