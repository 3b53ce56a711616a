"""Convert the cells of a Camtrap DP row. An invalid value is reported and treated as empty."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from spoorkit.core.boxes import Box
from spoorkit.core.observations import Kind
from spoorkit.core.problems import ProblemLog
from spoorkit.formats.camtrap_dp import BOX_COLUMNS, leftovers, parse_timestamp
from spoorkit.formats.cells import parse_degrees, parse_number
from spoorkit.formats.table import Row
from spoorkit.project.ingest import NewObservation
from spoorkit.project.labels import BY_KIND, UNCLASSIFIED, Label

_STORED_OBSERVATION_COLUMNS = {
    *("deploymentID", "mediaID", "count", "sex", "individualID", "observationComments", "classifiedBy"),
    *("classificationProbability", *BOX_COLUMNS),
}
_MAX_COUNT = 1_000_000
_MAX_UNREADABLE_TIMES = 10


class RowConverter:
    """Converts the rows of one package, whose descriptor supplies the common names."""

    def __init__(self, package: dict[str, Any], problems: ProblemLog) -> None:
        self._problems = problems
        self._common_names = {
            str(taxon.get("scientificName")): str(names.get("eng") or next(iter(names.values())))
            for taxon in package.get("taxonomic", [])
            if isinstance(names := taxon.get("vernacularNames"), dict) and names
        }
        self._labels: dict[str, Label] = {}
        self._unreadable_counts = Counter[str]()
        self._readable_columns: set[str] = set()

    def report(self, description: str, row: Row, *columns: str) -> None:
        values = " ".join(f"'{row[column]}'" for column in columns)
        self._problems.add(description, f"{values} in {Path(row.source).name} line {row.line}")

    def parse_time(self, row: Row, column: str) -> datetime | None:
        """Raises SpoorkitError if the column's first values are all unreadable, as after saving it in a spreadsheet."""

        def parse(text: str) -> datetime:
            try:
                time = parse_timestamp(text)
            except ValueError as error:
                self._unreadable_counts[column] += 1
                if self._unreadable_counts[column] >= _MAX_UNREADABLE_TIMES and column not in self._readable_columns:
                    raise row.error(f"no {column} so far can be read: {error}") from error
                raise
            self._readable_columns.add(column)
            if not 1900 <= time.year < 9999:
                raise ValueError(text)
            return time

        return self._parse_cell(row, column, parse)

    def parse_position(self, row: Row) -> tuple[float, float] | None:
        latitude = self._parse_cell(row, "latitude", lambda text: parse_degrees(text, "NS", 90))
        longitude = self._parse_cell(row, "longitude", lambda text: parse_degrees(text, "EW", 180))
        if latitude is None or longitude is None or latitude == longitude == 0:
            self.report("Deployments without a position", row, "deploymentID")
            return None
        return latitude, longitude

    def build_observation(self, row: Row) -> NewObservation:
        if row["observationType"].lower() not in BY_KIND:
            self.report("Invalid observationType, imported as unknown", row, "observationType")
            row.cells["observationType"] = Kind.UNKNOWN.value  # so that an export is valid
        is_by_person = row["classificationMethod"].lower() == "human"
        count = self._parse_number(row, "count", 0, _MAX_COUNT)
        return NewObservation(
            self._get_label(row),
            score=self._parse_number(row, "classificationProbability", 0, 1),
            box=self._parse_box(row),
            model=None if is_by_person else row["classifiedBy"] or None,
            reviewer=row["classifiedBy"] if is_by_person else None,
            count=int(count) if count else None,
            sex=row["sex"].lower() if row["sex"].lower() in ("female", "male") else None,
            individual=row["individualID"] or None,
            note=row["observationComments"] or None,
            extra=leftovers(row, _STORED_OBSERVATION_COLUMNS),
        )

    def _get_label(self, row: Row) -> Label:
        kind, scientific_name = row["observationType"].lower(), row["scientificName"]
        # Agouti leaves the sequences that show someone setting up or calibrating the camera unlabelled.
        shows_field_worker = bool(row["cameraSetupType"]) and kind in (Kind.UNKNOWN, UNCLASSIFIED.kind)
        if shows_field_worker or scientific_name.lower().split()[:1] == ["homo"]:
            return BY_KIND[Kind.HUMAN]
        if kind != Kind.ANIMAL or not scientific_name:
            return BY_KIND[kind]
        if scientific_name not in self._labels:
            common_name = self._common_names.get(scientific_name, scientific_name)
            self._labels[scientific_name] = Label(kind, common_name, scientific_name)
        return self._labels[scientific_name]

    def _parse_box(self, row: Row) -> Box | None:
        """A box without a size is a point, which Agouti lets users place outside the frame."""
        if not (row["bboxX"] or row["bboxY"]):
            return None
        x, y, width, height = (self._parse_cell(row, column, parse_number) for column in BOX_COLUMNS)
        if x is None or y is None:
            return None
        box = Box(x, y, width or 0.0, height or 0.0)
        if min(box) >= 0 and max(box) <= 1:
            return box
        if max(box) < 2 and box.clipped().area:  # larger values are pixels
            self.report("Boxes partly outside the frame, clipped", row, *BOX_COLUMNS)
            return box.clipped()
        self.report("bboxX, bboxY or a size outside 0 to 1, imported without the box", row, "bboxX", "bboxY")
        return None

    def _parse_number(self, row: Row, column: str, minimum: float, maximum: float) -> float | None:
        def parse(text: str) -> float:
            if not minimum <= (value := parse_number(text)) <= maximum:
                raise ValueError(text)
            return value

        return self._parse_cell(row, column, parse)

    def _parse_cell[T](self, row: Row, column: str, parse: Callable[[str], T]) -> T | None:
        try:
            return parse(text) if (text := row[column]) else None
        except ValueError:
            self.report(f"Invalid {column}, imported as empty", row, column)
            del row.cells[column]  # so that an export does not repeat it
            return None
