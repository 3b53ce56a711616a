"""Poses in a table: DeepLabCut's stacked headings, or flat ones such as `nose_x` and SLEAP's `nose.x`."""

import re
from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from spoorkit.core.poses import Poses
from spoorkit.formats.cells import is_missing, number_parser, tidy
from spoorkit.formats.files import read_text
from spoorkit.formats.poses.columns import AXES, Column, NotPosesError, tracks_of
from spoorkit.formats.sheets import Cells, Table, find_tables, line_error
from spoorkit.formats.table import plain_heading

_FLAT = re.compile(rf"(.*[^\s._])[\s._]++({'|'.join(AXES)})", re.IGNORECASE)
_FRAME = {"frame", "frameidx", "frameindex", "framenumber"}
_TRACK = {"video", "videopath", "track", "individual"}


class Stacked(NamedTuple):
    """DeepLabCut's rows of headings, each as wide as the table."""

    individuals: Cells
    parts: Cells
    axes: Cells


class _Layout(NamedTuple):
    """Where things are in a row."""

    frame: int
    columns: dict[int, Column]
    tracks: Sequence[int] = ()

    @property
    def numbers(self) -> list[int]:
        return [self.frame, *self.columns]


def read_pose_table(path: Path) -> list[Poses]:
    tables = list(find_tables(path, _layout))
    if not tables:
        raise NotPosesError(
            f"{path} has no poses. It needs DeepLabCut's headings, "
            "or a column 'frame' and columns such as nose_x, nose_y."
        )
    if len(tables) > 1:
        raise ValueError("several of its sheets hold poses. Save each as a file of its own")
    return _tracks(tables[0].layout, *(_as_written(path, tables[0]) or _as_edited(tables[0])))


def stacked_headings(above: list[Cells]) -> Stacked | None:
    """None unless the last of these rows is `coords`, below `bodyparts`."""

    def title(cells: Cells) -> str:
        return plain_heading(next(filter(None, cells), ""))

    if title(above[-1]) != "coords" or sum(map(bool, above[-1])) < 3:
        return None
    width = len(above[-1])
    rows = {title(cells): [*map(tidy, cells), *[""] * width][:width] for cells in above}
    if "bodyparts" not in rows:
        return None
    return Stacked(rows.get("individuals", [""] * width), rows["bodyparts"], [axis.lower() for axis in rows["coords"]])


def _layout(above: list[Cells]) -> _Layout | None:
    if not (stacked := stacked_headings(above)):
        return _flat(tuple(above[-1]))
    frame, *places = (at for at, axis in enumerate(stacked.axes) if axis)
    return _Layout(frame, {at: (stacked.individuals[at], stacked.parts[at], stacked.axes[at]) for at in places})


@lru_cache(16)
def _flat(header: tuple[str, ...]) -> _Layout | None:
    split = {at: (found[1], found[2].lower()) for at, cell in enumerate(header) if (found := _FLAT.fullmatch(cell))}
    points = {point for point, axis in split.values() if axis in ("x", "y")}
    others = {plain_heading(cell): at for at, cell in enumerate(header) if at not in split}
    frame = [at for name, at in others.items() if name in _FRAME]
    if not (points and frame):
        return None
    columns = {at: ("", point, axis) for at, (point, axis) in split.items() if point in points}
    return _Layout(frame[0], columns, [at for name, at in others.items() if name in _TRACK])


def _tracks(layout: _Layout, values: NDArray[np.float64], names: list[list[str]]) -> list[Poses]:
    """`names` has the cells of each column that names a track."""
    groups = defaultdict(list)
    for row, *own in zip(range(len(values)), *(column for column in names if len(set(column)) > 1), strict=True):
        groups[" ".join(own).strip()].append(row)
    return [
        replace(poses, individual=name) if name else poses
        for name, rows in groups.items()
        for poses in tracks_of(list(layout.columns.values()), values[rows, 0], values[rows, 1:])
    ]


def _as_written(path: Path, table: Table[_Layout]) -> tuple[NDArray[np.float64], list[list[str]]] | None:
    """Rows of plain numbers are a JSON list, whose parser is three times as fast as NumPy's. None for any others."""
    text = read_text(path) if path.suffix.lower() == ".csv" else ""
    layout, width, rows = table.layout, len(table.header), text.splitlines()[table.header_line :]
    if not rows or '"' in text or {row.count(",") for row in rows} != {width - 1}:
        return None
    start = min(layout.numbers)
    try:
        numbers = from_json(f"[{','.join(row.split(',', start)[-1] for row in rows)}]")
        values = np.frombuffer(array("d", numbers)).reshape(len(rows), width - start)
    except ValueError, TypeError, OverflowError:
        return None
    names = [[row.split(",", at + 1)[at].strip() for row in rows] for at in layout.tracks]
    return values[:, np.subtract(layout.numbers, start)], names


def _as_edited(table: Table[_Layout]) -> tuple[NDArray[np.float64], list[list[str]]]:
    layout, body = table.layout, list(table.rows())
    if body and re.search(r"(?i)labeled-data|\.(png|jpe?g)$", body[0][1][layout.frame]):
        raise NotPosesError(f"{table.source} holds labels for `train pose`, not poses over time.")
    return numbers_of(table.source, body, layout.numbers), [[row[at] for _, row in body] for at in layout.tracks]


def numbers_of(source: str, body: Sequence[tuple[int, Cells]], places: Sequence[int]) -> NDArray[np.float64]:
    values, parse = np.empty((len(body), len(places))), None
    for row, (line, cells) in zip(values, body, strict=True):
        own = [cells[at] or "nan" for at in places]
        try:
            row[:] = own
        except ValueError:  # decimal commas, or words for a missing value
            parse = parse or number_parser([cells[at] for _, cells in body] for at in places)
            try:
                row[:] = [np.nan if is_missing(cell) else parse(cell) for cell in own]
            except ValueError as error:
                raise line_error(source, line, error) from error
    return values
