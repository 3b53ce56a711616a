"""A tag reader's log: which animal passed, and when."""

import re
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.options import DateOrder
from spoorkit.formats.cells import date_order_in, is_unnamed, parse_time, tidy
from spoorkit.formats.table import Row, read_table

_COLUMNS = {
    "animal": ("animal", "cow", "cow_id", "animal_id", "individual", "vid", "tag", "tag_id", "eid", "rfid", "id"),
    "time": ("time", "datetime", "date_time", "timestamp", "read_at", "read_time"),
    "date": ("date", "day", "read_date"),
}
_CLOCK = re.compile(r"\d\d?:\d\d:\d\d")
_ROUNDED = re.compile(r"(?i)\d[.,]\d+e\+\d\d")


class TagRead(NamedTuple):
    time: datetime
    animal: str


def read_tags(path: Path, order: DateOrder | None = None) -> list[TagRead]:
    rows = [row for row in read_table(path, _COLUMNS, ("animal", "time"), True) if not is_unnamed(row["animal"])]
    if not rows:
        raise SpoorkitError(f"{path} has no tag reads.")
    stamps = [_stamp(row) for row in rows]
    order, reads = order or date_order_in(stamps), []
    for row, stamp in zip(rows, stamps, strict=True):
        if _ROUNDED.fullmatch(row["animal"]):
            raise row.error(f"a spreadsheet has rounded the tag to {row['animal']}. Use the reader's own file.")
        if not _CLOCK.search(stamp):
            raise row.error(f"'{stamp}' needs a time to the second, such as 2026-01-31 06:15:42.")
        try:
            reads.append(TagRead(parse_time(stamp, order), tidy(row["animal"])))
        except ValueError as error:
            raise row.error(error) from error
    return reads


def _stamp(row: Row) -> str:
    """The date may have a column of its own, which a workbook gives with midnight after it."""
    day, time = tidy(row["date"]).removesuffix(" 00:00:00"), tidy(row["time"])
    return f"{day} {time}".strip() if re.match(r"\d\d?:", time) else time
