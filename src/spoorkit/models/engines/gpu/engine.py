"""The engine and its networks, which any number of threads may call."""

import os
import threading
from collections.abc import Iterable
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Literal

import numpy as np
import psutil
import torch
from numpy.typing import NDArray

from spoorkit.models.engines.base import GpuError, Outputs, Precision, UnsupportedGraphError
from spoorkit.models.engines.gpu.batching import Batcher
from spoorkit.models.engines.gpu.graph import Graph
from spoorkit.models.engines.gpu.program import Program
from spoorkit.models.engines.gpu.runner import ShapeRunner

_MAX_SHAPES = 16
"""How many image shapes keep their plans and CUDA graphs."""
_MIN_STREAMS, _MAX_STREAMS, _STREAMS_PER_CORE = 4, 64, 4
_STREAM_BYTES = 400_000_000
"""The free memory that one stream requires: twice the peak for decoding a photo of 20 megapixels."""
_get_batcher = cache(Batcher)


class TorchEngine:
    precisions: tuple[Precision, ...] = ("fp32", "fp16")

    def __init__(self, device_type: Literal["cuda", "mps", "cpu"]) -> None:
        """Raise GpuError if PyTorch cannot use the device. The type `cpu` is for tests."""
        self._device = torch.device(device_type)
        if not torch.get_device_module(device_type).is_available():
            raise GpuError(
                f"PyTorch {torch.__version__} finds no {device_type.upper()} device. "
                "Check the driver, and that this build of PyTorch supports the GPU."
            )
        hardware = device_type.upper()
        if device_type == "cuda":
            # TF32 is on by default, and would round fp32 as coarsely as fp16.
            torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
            try:
                hardware = torch.cuda.get_device_name()
            except RuntimeError as error:
                raise GpuError(f"CUDA cannot start: {_summarize(error)}") from error
        self.name = f"PyTorch {torch.__version__} on {hardware}"
        self.half: Precision | None = None if device_type == "cpu" else "fp16"
        affordable_streams = psutil.virtual_memory().available // _STREAM_BYTES
        self.streams = max(
            _MIN_STREAMS, min(_MAX_STREAMS, _STREAMS_PER_CORE * (os.cpu_count() or 1), affordable_streams)
        )
        self._graphs: dict[Path, Graph] = {}

    def load(self, graph: Path, precision: Precision) -> TorchNetwork:
        """Raise UnsupportedGraphError if `graph` has an operator that is not implemented."""
        if graph not in self._graphs:  # kept for the fp32 pass over close calls
            self._graphs[graph] = Graph(graph)
        dtype = torch.float16 if precision == "fp16" else torch.float32
        return TorchNetwork(Program(self._graphs[graph], self._device, dtype))


class TorchNetwork:
    def __init__(self, program: Program) -> None:
        self._batcher = _get_batcher()
        self._get_runner = lru_cache(_MAX_SHAPES)(partial(ShapeRunner, program))
        self._lock = threading.Lock()
        is_half = program.dtype == torch.float16
        self._fp32_network = TorchNetwork(Program(program.graph, program.device, torch.float32)) if is_half else None

    def __call__(self, image: NDArray[np.uint8]) -> Outputs:
        return self.run_batch([image])[0]

    def run_batch(self, images: Iterable[NDArray[np.uint8]]) -> list[Outputs]:
        """Run images of any shapes. One that overflows in fp16 is run again in fp32.

        Raises:
            GpuError: The device failed, or one image does not fit in its memory.
        """
        images = list(images)
        with self._lock:  # or two threads could each make a runner for one shape
            requests = [(self._get_runner(image.shape), image) for image in images]
        try:
            # Copied, so that a caller who keeps one result does not keep its batch's pinned memory.
            results = [
                {name: np.array(values) for name, values in future.result().items()}
                for future in self._batcher.submit(requests)
            ]
        except UnsupportedGraphError:
            raise
        except Exception as error:  # PyTorch's errors share no narrower base
            raise GpuError(f"The model failed to run on the GPU: {_summarize(error)}") from error
        for index, outputs in enumerate(results):
            if self._fp32_network and not all(np.isfinite(values).all() for values in outputs.values()):
                results[index] = self._fp32_network(images[index])
        return results


def _summarize(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]
