"""Find the table in a file, however it was saved. Every table that spoorkit reads comes through `find_tables`."""

import csv
import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError, SheetVisibleEnum

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.limits import MAX_TABLE_BYTES, MAX_TABLE_COLUMNS, MAX_TABLE_ROWS, MAX_WORKBOOK_CELLS
from spoorkit.formats.archives import open_zip
from spoorkit.formats.cells import SPACES, NumericCell
from spoorkit.formats.files import decoded, read_text, require_file

Cells = list[str]
Lines = Iterator[tuple[int, Cells]]

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods"})
_HEADER_WITHIN_ROWS = 50
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_GZIP = b"\x1f\x8b"
_NOT_DATA = re.compile(r"(?i)# |(grand )?totals?:?\Z")
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")


@dataclass(frozen=True)
class Table[Layout]:
    source: str
    """The file and, after a workbook's first table, the sheet."""
    layout: Layout
    """What its reader made of the headings."""
    header_line: int
    header: Cells
    _below: Lines

    def rows(self) -> Lines:
        """As wide as the header, and without empty rows, notes that start with `# `, totals and repeated headers."""
        width = len(self.header)
        try:
            for line, cells in self._below:
                if not any(cells) or _NOT_DATA.match(cells[0]) or cells == self.header:
                    continue
                if any(cells[width:]):
                    advice = "Put quotes round values that hold the separator."
                    raise line_error(self.source, line, f"there are more values than headings. {advice}")
                yield line, cells if len(cells) == width else cells[:width] + [""] * (width - len(cells))
        except csv.Error as error:
            raise SpoorkitError(f"{self.source} cannot be read as a table: {error}") from error


def line_error(source: object, line: int, problem: object) -> SpoorkitError:
    return SpoorkitError(f"{source}, line {line}: {problem}")


def find_tables[Layout](path: Path, recognise: Callable[[list[Cells]], Layout | None]) -> Iterator[Table[Layout]]:
    """The table in a text file, or one for each sheet of a workbook that has one.

    `recognise` is shown the rows down to each one in turn, and gives None until that is the last row of the header.
    """
    with require_file(path).open("rb") as file:
        start = file.read(len(_ZIP))
    # By content, since loggers save text as .xls, and people rename workbooks to .csv.
    if start in (_ZIP, _OLD_EXCEL):
        found = 0
        for sheet in _sheets(path, is_zip=start == _ZIP):
            if table := _table(f"{path}, sheet '{sheet.name}'" if found else str(path), _sheet_lines(sheet), recognise):
                found += 1
                yield table
        return
    text = _read_gzip_text(path) if start.startswith(_GZIP) else read_text(path)
    if max(text.count("\n"), text.count("\r")) > MAX_TABLE_ROWS:
        raise SpoorkitError(f"{path} has more than the limit of {MAX_TABLE_ROWS:,} rows.")
    for separator in ",;\t|":
        if table := _table(str(path), _text_lines(path, text, separator), recognise):
            yield table
            return


def _read_gzip_text(path: Path) -> str:
    """TRAPPER and the R package frictionless compress the tables of a Camtrap DP package."""
    try:
        with gzip.open(path) as file:
            content = file.read(MAX_TABLE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise SpoorkitError(f"{path} cannot be decompressed: {error}") from error
    if len(content) > MAX_TABLE_BYTES:
        raise SpoorkitError(f"{path} decompresses to more than the limit of {MAX_TABLE_BYTES:,} bytes.")
    return decoded(content)


def _table[Layout](
    source: str, lines: Lines, recognise: Callable[[list[Cells]], Layout | None]
) -> Table[Layout] | None:
    above: list[Cells] = []
    with suppress(csv.Error):  # with the wrong separator, quotes may not pair up
        for line, cells in islice(lines, _HEADER_WITHIN_ROWS):
            above.append(cells)
            if (layout := recognise(above)) is not None:
                return Table(source, layout, line, cells, lines)
    return None


def _text_lines(path: Path, text: str, separator: str) -> Lines:
    ended = False

    def pieces() -> Iterator[str]:
        nonlocal ended
        for piece in map(itemgetter(0), _LINE.finditer(text)):
            if len(piece) >= MAX_TABLE_COLUMNS and piece.count(separator) >= MAX_TABLE_COLUMNS:
                raise SpoorkitError(f"{path} has more than the limit of {MAX_TABLE_COLUMNS:,} columns.")
            yield piece
        ended = True

    reader, line = csv.reader(pieces(), delimiter=separator, skipinitialspace=True), 1
    for cells in reader:
        if ended:  # the reader has taken all the rest of the file for one cell
            raise csv.Error(f'a quote (") opens on line {line} and is never closed. Remove it.')
        yield line, [cell and cell.strip(SPACES) for cell in cells]
        line = reader.line_num + 1


def _sheets(path: Path, is_zip: bool) -> Iterator[CalamineSheet]:
    if is_zip:
        with open_zip(path, "workbook", MAX_TABLE_BYTES):
            pass
    try:
        with path.open("rb") as file, closing(CalamineWorkbook.from_filelike(file)) as workbook:
            for about in workbook.sheets_metadata:
                if about.visible == SheetVisibleEnum.Visible:
                    yield workbook.get_sheet_by_name(about.name, load_merged_cells=False)
    except PasswordError as error:
        raise SpoorkitError(f"{path} has a password. Save a copy without one.") from error
    except CalamineError as error:
        if "Cell limit" in str(error):
            raise SpoorkitError(
                f"{path} spans more than the limit of {MAX_WORKBOOK_CELLS:,} cells. "
                "Press Ctrl+End in each sheet to find a stray value, and delete it."
            ) from error
        raise SpoorkitError(f"{path} cannot be read as a workbook: {error}") from error


def _sheet_lines(sheet: CalamineSheet) -> Lines:
    for line, row in enumerate(sheet.iter_rows() if sheet.end else (), 1):
        yield line, [] if row.count("") == len(row) else [_cell_text(cell) for cell in row]


def _cell_text(cell: object) -> str:
    # Workbooks keep every number as a float, site 12 among them.
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else NumericCell(cell)
    return str(cell).strip(SPACES)
