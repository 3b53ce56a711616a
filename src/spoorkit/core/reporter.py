"""How a long job tells its caller what it is doing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

Unit = Literal["files", "frames", "tiles", "bytes", "steps"]
Advance = Callable[[int], None]


class Reporter:
    """Says nothing. The command line and the web app subclass it."""

    def say(self, message: str) -> None:
        """Pass on something that the user should know."""

    @contextmanager
    def task(self, title: str, total: int | None, unit: Unit, done: int = 0) -> Iterator[Advance]:
        """Track one step; the block calls what it is given with each amount finished."""
        yield lambda amount: None


SILENT = Reporter()
