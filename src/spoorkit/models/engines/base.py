"""What an engine must offer."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from spoorkit.core.errors import SpoorkitError

Precision = Literal["fp32", "bf16", "fp16", "int8"]
Outputs = dict[str, NDArray[np.float32]]
Network = Callable[[NDArray[np.uint8]], Outputs]
"""Takes a batch of one image."""


class GpuError(SpoorkitError):
    """The GPU is missing or has failed. The CPU can do the same work."""


class UnsupportedGraphError(GpuError):
    """The GPU engine does not implement something that a graph uses."""


@runtime_checkable
class BatchNetwork(Protocol):
    """A network that is faster on several images together."""

    def run_batch(self, images: Iterable[NDArray[np.uint8]]) -> list[Outputs]: ...


def run_batch(network: Network, images: Iterable[NDArray[np.uint8]]) -> list[Outputs]:
    """Return `network(image)` for each image, computed in batches where the engine gains from that."""
    return network.run_batch(images) if isinstance(network, BatchNetwork) else list(map(network, images))


class Engine(Protocol):
    name: str
    """The library, its version and the hardware."""
    precisions: tuple[Precision, ...]
    half: Precision | None
    """The 16-bit precision that is faster here than fp32."""
    streams: int
    """How many frames to have on their way at once, to keep the hardware busy."""

    def load(self, graph: Path, precision: Precision) -> Network: ...
