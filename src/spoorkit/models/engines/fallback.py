"""A GPU engine whose networks move to the CPU when the GPU cannot run them."""

import threading
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spoorkit.core.reporter import Reporter
from spoorkit.models.engines.base import (
    Engine,
    GpuError,
    Network,
    Outputs,
    Precision,
    UnsupportedGraphError,
    run_batch,
)
from spoorkit.models.home import cache_folder, digest, key_of

_MAX_RELATIVE_ERROR = 0.01
_VERIFIED_BATCH_SIZE = 5


class FallbackEngine:
    """Runs a graph with an unsupported operator on the CPU, and reports that once.

    With `is_optional`, the same follows any failure of the GPU, and any graph whose first result differs from the
    CPU's. That comparison is made once for each graph and GPU.
    """

    def __init__(
        self, gpu_engine: Engine, make_cpu_engine: Callable[[], Engine], reporter: Reporter, is_optional: bool
    ) -> None:
        self.name, self.precisions = gpu_engine.name, gpu_engine.precisions
        self.half, self.streams = gpu_engine.half, gpu_engine.streams
        self.gpu_engine, self.get_cpu_engine, self.is_optional = gpu_engine, cache(make_cpu_engine), is_optional
        self.cpu_graphs: set[Path] = set()
        self.cpu_lock = threading.RLock()
        """The CPU engine takes one call at a time."""
        self._reporter = reporter

    def load(self, graph: Path, precision: Precision) -> Network:
        return _FallbackNetwork(self, graph, precision)

    def move_to_cpu(self, graph: Path, error: GpuError) -> None:
        """Raise `error` instead, if the user asked for this GPU and it has failed."""
        if not self.is_optional and not isinstance(error, UnsupportedGraphError):
            raise error
        with self.cpu_lock:
            if graph not in self.cpu_graphs:
                self.cpu_graphs.add(graph)
                self._reporter.say(f"Using the CPU for {graph.name}, in place of {self.name}: {error}")


class _FallbackNetwork:
    def __init__(self, engine: FallbackEngine, graph: Path, precision: Precision) -> None:
        self._engine, self._graph = engine, graph
        self._gpu_network: Network | None = None
        self._cpu_network: Network | None = None
        self._needs_verification = engine.is_optional
        try:
            if graph not in engine.cpu_graphs:
                self._gpu_network = engine.gpu_engine.load(graph, precision)
        except GpuError as error:
            engine.move_to_cpu(graph, error)

    def __call__(self, image: NDArray[np.uint8]) -> Outputs:
        return self.run_batch([image])[0]

    def run_batch(self, images: Iterable[NDArray[np.uint8]]) -> list[Outputs]:
        images = list(images)
        if images and self._gpu_network and self._graph not in self._engine.cpu_graphs:
            try:
                if self._needs_verification:
                    self._verify(images[0])
                return run_batch(self._gpu_network, images)
            except GpuError as error:
                self._engine.move_to_cpu(self._graph, error)
        with self._engine.cpu_lock:
            self._cpu_network = self._cpu_network or self._engine.get_cpu_engine().load(self._graph, "fp32")
            return run_batch(self._cpu_network, images)

    def _verify(self, image: NDArray[np.uint8]) -> None:
        """Raise GpuError unless the GPU and the CPU agree on `image` in fp32, as the last of a batch."""
        with self._engine.cpu_lock:
            marker = cache_folder("verified") / key_of(digest(self._graph), self._engine.name)
            if not marker.exists():
                batch = [*[~image] * (_VERIFIED_BATCH_SIZE - 1), image]
                actual = run_batch(self._engine.gpu_engine.load(self._graph, "fp32"), batch)[-1]
                expected = self._engine.get_cpu_engine().load(self._graph, "fp32")(image)
                for name, values in actual.items():
                    if not _are_close(values, expected[name]):
                        raise GpuError(f"Its output '{name}' differs from the CPU's.")
                marker.touch()
            self._needs_verification = False


def _are_close(actual: NDArray[np.float32], expected: NDArray[np.float32]) -> bool:
    """Compare sorted values, since a graph that ranks its candidates may order near ties differently."""
    if actual.shape != expected.shape:
        return False
    tolerance = _MAX_RELATIVE_ERROR * np.abs(expected[np.isfinite(expected)]).max(initial=1e-3)
    return np.allclose(np.sort(actual, None), np.sort(expected, None), rtol=0, atol=tolerance, equal_nan=True)
