"""Run batches of one image shape on the device: transfers, CUDA graphs and recovery from running out of memory."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import ClassVar
from weakref import WeakSet

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from spoorkit.models.engines.base import Outputs
from spoorkit.models.engines.gpu.batching import WaitForOutputs
from spoorkit.models.engines.gpu.program import Plan, Program, Tensors

_MAX_BATCH_SIZE = 16
_BATCH_PIXELS = {torch.float16: 10_000_000, torch.float32: 2_000_000}
"""Eight frames of 1280 x 960 in fp16. In fp32, which has no tensor cores, one frame keeps the device busy."""
_MAX_PADDING = 64
"""How many slots of nearly empty batches may be wasted before a size of 1 is planned too."""
_EAGER_RUNS = 1
"""Runs of a batch size before its CUDA graph is captured. cuDNN chooses its kernels during the first."""


class ShapeRunner:
    """Only the batcher's thread launches work, so no method needs a lock."""

    def __init__(self, program: Program, image_shape: Sequence[int]) -> None:
        self._plan, self._device = Plan(program), program.device
        self._is_cuda = self._device.type == "cuda"
        self.batch_size = max(1, min(_MAX_BATCH_SIZE, _BATCH_PIXELS[program.dtype] // math.prod(image_shape[:-1])))
        self._run_counts, self._padding_count = Counter[int](), 0
        self._captures: dict[int, _Capture] = {}

    @torch.inference_mode()
    def launch(self, images: Sequence[NDArray[np.uint8]]) -> WaitForOutputs:
        """Start on `images`, each 1 x height x width x 3. The batch size is halved until it fits in memory."""
        waits: list[WaitForOutputs] = []
        while images:
            size = self._choose_size(len(images))
            try:
                waits.append(self._launch_padded(images[:size], size))
            except RuntimeError as error:
                if size == 1 or "out of memory" not in str(error):  # MPS has no exception class for it
                    raise
                self.batch_size = size // 2
                self._captures.pop(size, None)
            else:
                images = images[size:]
        return lambda: [outputs for wait in waits for outputs in wait()]

    def _choose_size(self, image_count: int) -> int:
        """Return 1 or `batch_size`. There are no other sizes, since cuDNN plans each one anew."""
        if 4 * image_count > self.batch_size:
            return self.batch_size
        if self._run_counts[self.batch_size] and not self._run_counts[1] and self._padding_count < _MAX_PADDING:
            self._padding_count += self.batch_size - image_count
            return self.batch_size
        return 1

    def _launch_padded(self, images: Sequence[NDArray[np.uint8]], size: int) -> WaitForOutputs:
        count = len(images)
        staging = torch.empty((count, *images[0].shape), dtype=torch.uint8, pin_memory=self._is_cuda)
        np.stack(images, out=staging.numpy())
        outputs = self._run_on_cuda(staging, size) if self._is_cuda else self._plan(staging.to(self._device))
        on_host = {name: batch[:count].to("cpu", non_blocking=self._is_cuda) for name, batch in outputs.items()}
        event = torch.cuda.current_stream().record_event() if self._is_cuda else None

        def wait_for_outputs() -> list[Outputs]:
            if event:
                event.synchronize()
            arrays = {name: batch.numpy() for name, batch in on_host.items()}
            return [{name: batch[index] for name, batch in arrays.items()} for index in range(count)]

        return wait_for_outputs

    def _run_on_cuda(self, staging: Tensor, size: int) -> Tensors:
        capture = self._captures.get(size)
        batch = capture.batch if capture else staging.new_zeros((size, *staging.shape[1:]), device=self._device)
        batch[: len(staging)].copy_(staging, non_blocking=True)
        self._run_counts[size] += 1
        if self._run_counts[size] <= _EAGER_RUNS:
            return self._plan(batch)
        if not capture:
            capture = self._captures[size] = _Capture(self._plan, batch)
        capture.graph.replay()
        return capture.outputs


class _Capture:
    """A plan as a CUDA graph. One launch replaces hundreds, each of which would wait for the GIL."""

    _instances: ClassVar[WeakSet[_Capture]] = WeakSet()

    def __init__(self, plan: Plan, batch: Tensor) -> None:
        self.batch, self.graph = batch, torch.cuda.CUDAGraph()
        # All graphs share one memory pool, which is safe because outputs are copied out before the next replay.
        # The list keeps them from being garbage collected, since destroying a graph invalidates a running capture.
        others = list(self._instances)
        expected = plan(batch)
        torch.cuda.empty_cache()  # memory cached by eager runs cannot be released during a capture
        with torch.cuda.stream(_get_capture_stream()):
            self.graph.capture_begin(others[0].graph.pool() if others else None, capture_error_mode="thread_local")
            try:
                self.outputs = plan(batch)
            finally:
                self.graph.capture_end()
        self.graph.replay()
        for name, values in self.outputs.items():
            if not torch.allclose(values, expected[name], rtol=1e-2, atol=1e-2, equal_nan=True):
                raise RuntimeError(f"The CUDA graph's output '{name}' differs from the eager one.")
        self._instances.add(self)


@cache
def _get_capture_stream() -> torch.cuda.Stream:
    """The default stream cannot be captured."""
    return torch.cuda.Stream()  # type: ignore[no-untyped-call]
