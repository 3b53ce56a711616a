"""Tables with one row of headings: the reader for those that people make, and the writer for those that they open."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TextIO

from spoorkit.core.errors import SpoorkitError
from spoorkit.formats.sheets import TABLE_SUFFIXES, Cells, find_tables, line_error

Headings = Mapping[str, Sequence[str]]
_Header = list[str | None]
_FORMULA = re.compile(r"(?![+-][\d.]+\Z)[=+\-@\t\r]")
_BRACKETS = re.compile(r"[(\[][^()\[\]]*+[)\]]$")
_UNIT = re.compile(r"(?i)yy|dd|date|utc|deg|°|wgs|px|pixel|\b[cm]?m\b")


class NoHeaderError(SpoorkitError):
    """No row has the required headings."""


@dataclass(frozen=True, slots=True)
class Row:
    source: str | Path
    line: int
    cells: dict[str, str]
    """Those that are not empty."""
    sheet: int = 1

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def error(self, problem: object) -> SpoorkitError:
        return line_error(self.source, self.line, problem)


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir()


def read_table(
    path: Path, columns: Headings, required: Collection[str], keep_others: bool = False, keep_unlisted: bool = False
) -> Iterator[Row]:
    """Read CSV, or each sheet of a workbook, from the first row that has the required headings.

    `columns` maps each column to its other accepted headings. Letter case, spaces and punctuation in a
    heading do not matter.

    With `keep_others`, only the listed headings count, the earliest first, and the rest keep their own names.
    With `keep_unlisted`, headings are matched as by default, and the rest keep their own names.
    """

    def recognise(above: list[Cells]) -> _Header | None:
        header = _with_others(above[-1], columns) if keep_others else _listed_only(above[-1], columns, required)
        if not (set(required) <= set(header) and sum(map(bool, header)) > keep_others):
            return None
        return _name_unlisted(above[-1], header) if keep_unlisted else header

    sheet = 0
    for sheet, table in enumerate(find_tables(path, recognise), 1):
        if twice := [column for column, uses in Counter(table.layout).items() if column and uses > 1]:
            raise line_error(table.source, table.header_line, f"two columns stand for '{twice[0]}'. Remove one.")
        for line, cells in table.rows():
            named = {name: _unescaped(cell) for name, cell in zip(table.layout, cells, strict=True) if name and cell}
            yield Row(table.source, line, named, sheet)
    if not sheet:
        raise NoHeaderError(f"{path} needs a header row with these columns: {', '.join(required)}.")


def _listed_only(cells: Cells, columns: Headings, required: Collection[str]) -> _Header:
    """A unit in brackets is passed over, as in `Start (dd/mm/yyyy)`, unless the column is there without one.

    Other words may change the meaning, as in `End (reason)`, so they are passed over only in a required column.
    """
    names = {plain_heading(name): column for column, others in columns.items() for name in (column, *others)}
    header = [names.get(plain_heading(cell)) for cell in cells]
    lacking = {name: column for name, column in names.items() if column not in header}
    for at, cell in enumerate(cells):
        if not header[at] and (brackets := _BRACKETS.search(cell)):
            column = lacking.get(plain_heading(cell[: brackets.start()]))
            header[at] = column if column in required or _UNIT.search(brackets[0]) else None
    return header


def _name_unlisted(cells: Cells, header: _Header) -> _Header:
    """Give each unmatched column its own heading, numbered if another column has the same."""
    counts = Counter(header)
    for index, cell in enumerate(cells):
        if cell and not header[index]:
            counts[cell] += 1
            header[index] = cell if counts[cell] == 1 else f"{cell} ({counts[cell]})"
    return header


def _with_others(cells: Cells, columns: Headings) -> _Header:
    plain = [plain_heading(cell) for cell in cells]
    header = [None if name in columns or not name else cell for name, cell in zip(plain, cells, strict=True)]
    for column, headings in columns.items():
        if heading := next((name for name in map(plain_heading, headings) if name in plain), None):
            header[plain.index(heading)] = column
    return header


def plain_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFC", heading)).casefold()


def _unescaped(cell: str) -> str:
    """Undo what `write_table` does to keep text from running as a formula."""
    return cell[1:] if cell[0] == "'" and _FORMULA.match(cell, 1) else cell


def write_table(stream: TextIO, header: Sequence[str], rows: Iterable[Iterable[object]], separator: str = ",") -> None:
    """Write CSV in which text that a spreadsheet would run as a formula has an apostrophe in front."""
    csv.writer(stream, delimiter=separator).writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        for row in chain([header], rows)
    )
