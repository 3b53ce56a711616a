"""Collect the images that many threads submit into batches, and launch them from one thread."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from spoorkit.models.engines.base import Outputs

_MAX_DEFERRALS = 8
"""How many batches may overtake a partial one."""
WaitForOutputs = Callable[[], Sequence[Outputs]]


class BatchRunner(Protocol):
    """One network, for images of one shape."""

    batch_size: int

    def launch(self, images: Sequence[NDArray[np.uint8]]) -> WaitForOutputs:
        """Start on up to `batch_size` images, and return a function that waits for their outputs."""


@dataclass
class _Queue:
    requests: deque[tuple[NDArray[np.uint8], Future[Outputs]]] = field(default_factory=deque)
    deferral_count: int = 0


class Batcher:
    """While the device runs one batch, the next is prepared and queued behind it. An idle device waits for nothing."""

    def __init__(self) -> None:
        self._queues: dict[BatchRunner, _Queue] = {}
        self._condition = threading.Condition()
        threading.Thread(target=self._dispatch_forever, name="gpu", daemon=True).start()

    def submit(self, requests: Iterable[tuple[BatchRunner, NDArray[np.uint8]]]) -> list[Future[Outputs]]:
        futures: list[Future[Outputs]] = []
        with self._condition:
            for runner, image in requests:
                futures.append(Future())
                self._queues.setdefault(runner, _Queue()).requests.append((image, futures[-1]))
            self._condition.notify()
        return futures

    def _dispatch_forever(self) -> None:
        finish_running = None
        while True:
            finish_next = self._launch_next(is_idle=finish_running is None)
            if finish_running:
                finish_running()
            finish_running = finish_next

    def _launch_next(self, is_idle: bool) -> Callable[[], None] | None:
        """Launch a batch if one is due, and return a function that delivers its outputs."""
        with self._condition:
            self._condition.wait_for(lambda: self._queues or not is_idle)
            runner = max(self._queues, key=self._get_priority, default=None)
            if runner is None or (not is_idle and self._get_priority(runner) < 1):
                return None
            requests = self._queues[runner].requests
            images, futures = zip(
                *(requests.popleft() for _ in range(min(len(requests), runner.batch_size))), strict=True
            )
            for other, queue in self._queues.items():
                queue.deferral_count = 0 if other is runner else queue.deferral_count + 1
            if not requests:
                del self._queues[runner]
        try:
            return partial(_deliver, runner.launch(images), futures)
        except Exception as error:  # raised in the submitting threads, since this one must outlive it
            _fail(futures, error)
            return None

    def _get_priority(self, runner: BatchRunner) -> float:
        """Return 1 or more for a batch that is full or overdue."""
        queue = self._queues[runner]
        if queue.deferral_count >= _MAX_DEFERRALS:
            return queue.deferral_count
        return min(len(queue.requests) / runner.batch_size, 1 + queue.deferral_count / _MAX_DEFERRALS)


def _deliver(wait_for_outputs: WaitForOutputs, futures: Sequence[Future[Outputs]]) -> None:
    try:
        results = wait_for_outputs()
    except Exception as error:
        _fail(futures, error)
    else:
        for future, outputs in zip(futures, results, strict=True):
            future.set_result(outputs)


def _fail(futures: Sequence[Future[Outputs]], error: Exception) -> None:
    for future in futures:
        future.set_exception(error)
