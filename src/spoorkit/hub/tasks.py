"""One long job at a time, started from the browser and run in the background."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from spoorkit.core.errors import ConflictError, SpoorkitError
from spoorkit.core.reporter import Advance, Reporter, Unit
from spoorkit.hub.errors import remove_cli_flags
from spoorkit.media.discover import printable

type TaskState = Literal["idle", "running", "done", "stopped", "failed"]


@dataclass
class Progress:
    state: TaskState = "idle"
    step: str = ""
    done: int = 0
    total: int | None = None
    seconds_left: int | None = None
    messages: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    kind: str = ""
    """Which page started it."""
    id: str = field(default_factory=lambda: secrets.token_hex(8))


Job = Callable[[Reporter], tuple[str, dict[str, str]]]
"""Gives a closing message, and the inputs that failed."""


class _StoppedError(Exception):
    pass


class Tasks(Reporter):
    def __init__(self) -> None:
        self.progress = Progress()
        self._running, self._stop = threading.Lock(), threading.Event()

    def start(self, kind: str, job: Job) -> None:
        if not self._running.acquire(blocking=False):
            raise ConflictError("A card is being added, or a model trained. Wait for it, or stop it.")
        self._stop.clear()
        self.progress = Progress("running", "Starting", kind=kind)
        threading.Thread(target=self._run, args=(job,), daemon=True).start()

    def stop(self) -> None:
        self._stop.set()

    def say(self, message: str) -> None:
        self.progress.messages.append(remove_cli_flags(printable(message)))

    @contextmanager
    def task(self, title: str, total: int | None, unit: Unit, done: int = 0) -> Iterator[Advance]:
        progress, started = self.progress, time.monotonic()
        progress.step, progress.done, progress.total, progress.seconds_left = title, done, total, None

        def advance(amount: int) -> None:
            if self._stop.is_set():
                raise _StoppedError
            progress.done += amount
            if total and progress.done > done:
                progress.seconds_left = round(
                    (time.monotonic() - started) * (total - progress.done) / (progress.done - done)
                )

        yield advance

    def _run(self, job: Job) -> None:
        state: TaskState = "failed"
        try:
            message, failures = job(self)
            self.progress.failures = {name: remove_cli_flags(cause) for name, cause in failures.items()}
            state = "done"
        except _StoppedError:
            state, message = "stopped", "Stopped. Start it again to go on from here."
        except (SpoorkitError, OSError) as error:
            message = str(error)
        except Exception:
            logging.getLogger(__name__).exception("A background job failed")
            message = "The job failed unexpectedly. The server's terminal has the details."
        self.say(message)
        self.progress.state = state
        self._running.release()
