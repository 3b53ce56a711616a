"""A field sheet: where each camera stood, and when."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from spoorkit.core.clock import offset_of, to_seconds
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.options import DateOrder
from spoorkit.formats.cells import date_order_in, is_missing, name_key, parse_degrees, parse_time, parse_zone, tidy
from spoorkit.formats.table import Row, read_table

_COLUMNS = {
    "site": ("station", "site_name", "site_id", "location", "location_name", "placename", "folder"),
    "latitude": ("lat", "decimal_latitude"),
    "longitude": ("lon", "long", "lng", "decimal_longitude"),
    "timezone": ("tz", "utc_offset"),
    "start": ("start_date", "deployment_start", "setup_date", "from"),
    "end": ("end_date", "deployment_end", "retrieval_date", "to"),
    "working_until": ("working_to", "last_working_date"),
    "camera_functioning": (),
    "serial_number": ("serial", "serial_no", "camera_serial", "camera_serial_number"),
}
_DATE_COLUMNS = ("start", "end", "working_until")
# One card out and the next in on the same day is no overlap.
_CHANGEOVER_S = 86_400
_OPEN_END_S = 7 * _CHANGEOVER_S


class SheetRow(NamedTuple):
    site: str
    latitude: float | None
    longitude: float | None
    utc_offset_s: int | None
    starts: int | None
    ends: int | None
    working_until: int | None = None
    serial_number: str | None = None
    attributes: tuple[tuple[str, str], ...] = ()
    """The heading and cell of each other column that is not empty."""

    def overlap_s(self, starts: int | None, ends: int | None) -> int:
        """For how long it overlaps those dates; 0 where it is plainly another deployment."""
        if self.starts is None or starts is None:
            return 1
        shared = min(self.ends or self.starts + _OPEN_END_S, ends or starts + _OPEN_END_S) - max(self.starts, starts)
        return shared + 1 if shared > _CHANGEOVER_S or self.starts == starts else 0


def read_field_sheet(path: Path, date_order: DateOrder | None = None) -> list[SheetRow]:
    rows = list(read_table(path, _COLUMNS, required=("site", "latitude", "longitude"), keep_unlisted=True))
    # A row with cells only in other columns is a note, not a deployment.
    if not (rows := [row for row in rows if not _COLUMNS.keys().isdisjoint(row.cells)]):
        raise SpoorkitError(f"{path} has a header but no rows.")
    date_order = date_order or date_order_in(row[column] for row in rows for column in _DATE_COLUMNS)
    by_site: dict[str, list[tuple[int, SheetRow]]] = defaultdict(list)
    for row in rows:
        try:
            parsed = _parse(row, date_order)
        except ValueError as error:
            raise row.error(error) from error
        for line, other in by_site[name_key(parsed.site)]:
            if parsed._replace(attributes=()) != other._replace(attributes=()) and parsed.overlap_s(
                other.starts, other.ends
            ):
                raise row.error(f"its dates overlap those of line {line}. Two cameras need two site names.")
        by_site[name_key(parsed.site)].append((row.line, parsed))
    return list({parsed._replace(attributes=()): parsed for site in by_site.values() for _, parsed in site}.values())


def _parse(row: Row, date_order: DateOrder | None) -> SheetRow:
    row = replace(row, cells={name: cell for name, cell in row.cells.items() if name == "site" or not is_missing(cell)})
    if not row["site"]:
        raise ValueError("the site has no name.")
    if len(row.cells.keys() & _COLUMNS.keys()) == 1 or name_key(row["site"]) in ("sum", "mean", "average"):
        raise ValueError(f"'{row['site']}' does not look like a camera. Give its position or dates, or remove the row.")
    latitude = longitude = None
    if row["latitude"] or row["longitude"]:
        latitude, longitude = parse_degrees(row["latitude"], "NS", 90), parse_degrees(row["longitude"], "EW", 180)
    start = parse_time(row["start"], date_order) if row["start"] else None
    end = parse_time(row["end"], date_order, end_of_day=True) if row["end"] else None
    # Cameras do not change to summer time, so the offset when it was set up holds throughout.
    offset = offset_of(start) if start else None
    if row["timezone"]:
        zone = parse_zone(row["timezone"])
        moment = (start or end or datetime(2026, 1, 1)).replace(tzinfo=zone)
        if not (start or end) and moment.utcoffset() != moment.replace(month=7).utcoffset():
            raise ValueError(
                f"{row['timezone']} has summer time, so a start date is needed to tell the camera's offset."
            )
        offset = offset_of(moment)
    starts, ends = (to_seconds(time) if time else None for time in (start, end))
    if starts is not None and ends is not None and ends < starts:
        raise ValueError("the end is before the start.")
    working_until = ends if name_key(row["camera_functioning"]) == "camera functioning" else None
    if row["working_until"]:
        working_until = to_seconds(parse_time(row["working_until"], date_order, end_of_day=True))
    attributes = tuple(
        (name, cell) for name, cell in row.cells.items() if name not in _COLUMNS.keys() - {"camera_functioning"}
    )
    serial_number = tidy(row["serial_number"]) or None
    return SheetRow(
        tidy(row["site"]), latitude, longitude, offset, starts, ends, working_until, serial_number, attributes
    )
