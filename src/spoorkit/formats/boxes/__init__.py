"""Box labels as labelling tools save them, one module for each format. Each gives them unchecked."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Corners(NamedTuple):
    label: str
    left: float
    top: float
    right: float
    bottom: float


class Labelled(NamedTuple):
    """What a label file says about one image."""

    source: Path
    names: Sequence[str]
    """Where the image may be, the likeliest first. One with no suffix stands for any kind of photo."""
    boxes: list[Corners]
    size: tuple[float, float] | None
    """The width and height that the boxes refer to: (1, 1) for fractions, None if the file does not say."""
    declared: Sequence[str] = ()
    """The list of classes, in formats that have one."""
    problems: list[str] | None = None
    """The shapes that could not be read, each with its cause."""
    exclusion: str = ""
    """Why the image cannot be used, because the labels leave some of its objects without a box."""

    def report_invalid(self, shape: str, cause: object) -> None:
        assert self.problems is not None
        self.problems.append(f"{self.source.name}, {shape}: {str(cause).rstrip('.')}")


UNDECLARED = "\0"
"""Starts the label of a box whose class number is not in the list."""
