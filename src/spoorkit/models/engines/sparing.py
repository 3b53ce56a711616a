"""An engine that keeps only one network in memory, and loads each again when its turn comes."""

import ctypes
import platform
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spoorkit.models.engines.base import Engine, Network, Outputs, Precision


class SparingEngine:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.name, self.precisions, self.half, self.streams = engine.name, engine.precisions, engine.half, 1
        self._loaded: dict[tuple[Path, Precision], Network] = {}

    def load(self, graph: Path, precision: Precision) -> Network:
        return partial(self._run, (graph, precision))

    def _run(self, which: tuple[Path, Precision], image: NDArray[np.uint8]) -> Outputs:
        if which not in self._loaded:
            self._loaded.clear()
            _return_freed_memory()
            self._loaded[which] = self._engine.load(*which)
        return self._loaded[which](image)


def _return_freed_memory() -> None:
    """glibc would keep some 50 MB of the last network's."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
