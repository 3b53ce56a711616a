"""`clips.tsv`: what DeepLabCut's format has no place for, beside the pose files that `pose` writes."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from spoorkit.formats.cells import date_order_in, is_missing, parse_number, parse_time
from spoorkit.formats.files import writing_text
from spoorkit.formats.table import Row, read_table, write_table

CLIP_TABLE = "clips.tsv"
"""Not a .csv, so that DIR/*.csv are all pose files."""


class ClipFacts(NamedTuple):
    animal: str
    captured_at: datetime | None
    frame_rate: float | None
    video: str


_COLUMNS = ("clip", "animal", "captured_at", "frame_rate", "video")


def read_clip_table(folder: Path) -> dict[str, ClipFacts]:
    """By clip. Empty where the folder has no table."""
    rows = _rows(folder)
    order, facts = date_order_in(row["captured_at"] for row in rows), {}
    for row in rows:
        try:
            time = None if is_missing(row["captured_at"]) else parse_time(row["captured_at"], order)
            rate = None if is_missing(row["frame_rate"]) else parse_number(row["frame_rate"])
        except ValueError as error:
            raise row.error(error) from error
        if rate is not None and rate <= 0:
            raise row.error("the frame rate must be above 0.")
        facts[row["clip"]] = ClipFacts(row["animal"], time, rate, row["video"])
    return facts


def write_clip_table(folder: Path, clips: Mapping[str, ClipFacts]) -> None:
    """Columns that the user has added, such as a vet's score, are kept."""
    before = {row["clip"]: row.cells for row in _rows(folder)}
    added = list(dict.fromkeys(name for cells in before.values() for name in cells if name not in _COLUMNS))
    rows = (
        [clip, animal, time and time.isoformat(timespec="seconds"), rate and round(rate, 4), video]
        + [before.get(clip, {}).get(name) for name in added]
        for clip, (animal, time, rate, video) in clips.items()
    )
    with writing_text(folder / CLIP_TABLE) as stream:
        write_table(stream, (*_COLUMNS, *added), rows, "\t")


def _rows(folder: Path) -> list[Row]:
    if not (folder / CLIP_TABLE).is_file():
        return []
    return list(read_table(folder / CLIP_TABLE, {name: [name] for name in _COLUMNS}, ("clip", "animal"), True))
