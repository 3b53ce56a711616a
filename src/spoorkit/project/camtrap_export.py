"""Write a project as a Camtrap DP package. Valid imported cells come back as they were, as far as the gate allows."""

import json
import math
import mimetypes
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import cast

import numpy as np
from sqlalchemy import Connection, select

from spoorkit.core.clock import iso
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Kind
from spoorkit.core.words import listed
from spoorkit.formats.camtrap_dp import BOX_COLUMNS, COLUMNS, DESCRIPTOR, HARMLESS, parse_timestamp
from spoorkit.formats.camtrap_values import normalize_cell
from spoorkit.formats.files import writing_text
from spoorkit.formats.table import write_table
from spoorkit.project.camtrap_descriptor import build_descriptor, list_missing_settings
from spoorkit.project.camtrap_events import Cells, ObservationRow, derive_event_rows
from spoorkit.project.detections import Timing, locate_events, report_timing
from spoorkit.project.effort import compute_effort
from spoorkit.project.event_tables import get_event_table, get_taxon_table
from spoorkit.project.exports import ExportSummary, ordered_ids, report_rejected
from spoorkit.project.gate import Deployment, Filter, Gate
from spoorkit.project.ingest import PLACEHOLDER
from spoorkit.project.labels import BY_KIND, NOTHING_KINDS, UNCLASSIFIED, Label
from spoorkit.project.omissions import Omission, report_omission
from spoorkit.project.operation import get_operation
from spoorkit.project.rows import fetch, offset_for
from spoorkit.project.schema import Record, Status, events, media

# The diagonal of a one-degree cell at the equator, which is how GBIF's guide states a rounding's uncertainty.
_METRES_PER_DEGREE = 156_904
_MEDIA_TYPES = mimetypes.MimeTypes()  # Python's own table, where the module's would be this machine's
_POINT_SIDE = 1e-15  # the least that the standard allows


class _Names:
    """Identifiers for one table: the imported ones where they may be shown and are free, else our own."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._used: set[str] = set()
        self.given: dict[int, str] = {}

    def __call__(self, number: int, imported: str | None = None) -> str:
        if number not in self.given:
            name = imported if imported and imported not in self._used else f"{self._prefix}-{number}"
            while name in self._used:
                name += "x"
            self._used.add(name)
            self.given[number] = name
        return self.given[number]


class CamtrapExport:
    """Consumers take a deployment's dates as its effort, so each interval in which a camera worked is a deployment."""

    def __init__(self, db: Connection, gate: Gate, filters: Filter) -> None:
        self._db = db
        self._gate = gate
        self._filters = filters
        self._effort = compute_effort(gate, filters)
        self._deployment_names = _Names("deployment")
        self._media_names = _Names("media")
        self._observation_names = _Names("observation")
        self._names_by_interval: dict[int, str] = {}
        self._deployment_names_by_event: dict[int, str] = {}
        self._unobserved_event_ids: set[int] = set()
        self._taxa: dict[str, Label] = {}
        self._levels: set[str] = set()
        self._has_individuals = False
        self._row_count = 0
        self._occurrence_counts = Counter[str]()
        self._invalid_counts = Counter[str]()
        self._omissions: list[Omission] = []

    def write(self, directory: Path) -> ExportSummary:
        """Write the three tables and the descriptor. Raises SpoorkitError if no deployment can be written."""
        deployments = list(self._list_deployments())
        if not deployments:
            raise SpoorkitError(
                "Camtrap DP needs a position, a time zone and dated files, and no selected deployment has all three. "
                "Import a field sheet first: spoorkit import PROJECT sheet.csv"
            )
        self._select_events()
        tables = {"deployments": deployments, "media": self._list_media(), "observations": self._list_observations()}
        for table, rows in tables.items():
            with writing_text(directory / f"{table}.csv") as stream:
                write_table(stream, COLUMNS[table], (map(row.get, COLUMNS[table]) for row in rows))
        descriptor = build_descriptor(self._gate, deployments, self._taxa, self._levels, self._has_individuals)
        with writing_text(directory / DESCRIPTOR) as stream:
            json.dump(descriptor, stream, ensure_ascii=False, indent=2)
        return self._summarize()

    def _summarize(self) -> ExportSummary:
        reason = f"imported, and not valid in the standard's {listed(list(self._invalid_counts))}."
        omissions = [
            *self._omissions,
            *(omission for omission in self._effort.omissions if omission.code != "unclassified"),
            *report_rejected(self._gate, self._filters),
            *report_omission("invalid_value", self._invalid_counts.total(), "value", reason),
        ]
        warnings = []
        if days := sum(omission.count for omission in self._effort.omissions if omission.code == "unclassified"):
            warnings.append(
                f"{days:,g} of its camera-days are unclassified or withheld, and are no evidence of absence."
            )
        if names := [name for name in self._occurrence_counts if name and not self._taxa[name].scientific_name]:
            warnings.append(f"GBIF cannot match {listed(names)} to a taxon. Give each a scientific name.")
        if missing := list_missing_settings(self._gate.snapshot.settings):
            warnings.append(
                f"Before publishing, set the project's {listed(missing)} in its settings or on the Export page."
            )
        return ExportSummary(self._row_count, omissions, warnings, self._occurrence_counts.total())

    def _list_deployments(self) -> Iterator[Cells]:
        gate = self._gate
        extras = {row.id: row.extra for row in gate.snapshot.deployments}
        all_intervals = get_operation(gate).dated
        intervals = self._effort.operating
        interval_indices = all_intervals.find_indices(intervals.deployment_ids, intervals.starts).tolist()
        incomplete = defaultdict[str, dict[int, str]](dict)
        interval_counts = Counter[int]()
        for interval_index, deployment_id, start, end in zip(
            interval_indices, *(values.tolist() for values in vars(intervals).values()), strict=True
        ):
            deployment = gate.deployments[deployment_id]
            required = {"position": deployment.latitude, "time zone": deployment.utc_offset_s}
            if missing := " or ".join(name for name, value in required.items() if value is None):
                incomplete[missing][deployment_id] = deployment.site
                continue
            cells = self._describe_deployment(deployment, extras[deployment_id], start, end)
            interval_counts[deployment_id] += 1
            if interval_counts[deployment_id] > 1:
                cells["deploymentID"] += f"-part-{interval_counts[deployment_id]}"
            self._names_by_interval[interval_index] = cells["deploymentID"]
            yield cells
        for missing, sites in incomplete.items():
            reason = f"it has no {missing}. Give it in a field sheet."
            self._omissions += report_omission(
                "incomplete_deployment", len(sites), "deployment", reason, sites.values(), True
            )

    def _describe_deployment(self, deployment: Deployment, extra: str | None, start: int, end: int) -> Cells:
        cells = self._read_imported(extra, "deployments", deployment)
        imported_names = [cells.get(column) for column in ("locationName", "locationID", "deploymentID")]
        # An import adds the ID to a name that two locations share.
        imported_names.append(f"{imported_names[0]} ({imported_names[1]})")
        if "deploymentID" not in cells or deployment.site not in imported_names:
            cells |= {"locationID": f"site-{deployment.site_id}", "locationName": deployment.site}
        for column, time in (("deploymentStart", start), ("deploymentEnd", end)):
            cells[column] = _as_imported(cells.get(column), iso(time, deployment.utc_offset_s))
        if grid := self._gate.grid_degrees:
            cells["coordinateUncertainty"] = math.ceil(grid * _METRES_PER_DEGREE)
        name = self._deployment_names(deployment.id, cells.get("deploymentID"))
        return cells | {"deploymentID": name, "latitude": deployment.latitude, "longitude": deployment.longitude}

    def _select_events(self) -> None:
        """Assign each matching event to its deployment's row, and report those that lie in none."""
        gate, columns = self._gate, self._gate.snapshot.columns
        table = get_event_table(gate, self._filters)
        interval_indices, timing = locate_events(gate, table)
        is_matching = np.isin(table["event"], columns["event"][gate.select(self._filters)])
        # With a status filter, the other events still show that the camera's record is incomplete.
        is_visible = gate.select(Filter(**self._filters.model_dump(include={"site", "since", "until"})))
        is_selected = is_matching | (table["unclassified"] & np.isin(table["event"], columns["event"][is_visible]))
        self._deployment_names_by_event = {
            event_id: self._names_by_interval[index]
            for event_id, index in zip(
                table["event"][is_selected].tolist(), interval_indices[is_selected].tolist(), strict=True
            )
            if index in self._names_by_interval
        }
        is_undated = is_matching & (timing == Timing.UNDATED)
        self._omissions += report_timing(
            gate, table["deployment"][is_matching & ~is_undated], timing[is_matching & ~is_undated], "event"
        )
        self._omissions += report_omission(
            "undated", int(is_undated.sum()), "file", "no capture time.", is_failure=True
        )

    def _list_media(self) -> Iterator[Cells]:
        query = select(media, events.c.deployment_id, events.c.has_person).join(events).order_by(media.c.id)
        for file in self._db.execute(query.where(media.c.time.is_not(None)).execution_options(yield_per=10_000)):
            deployment_name = self._deployment_names_by_event.get(file.event_id)
            if deployment_name is None or not self._gate.shows_event(file.has_person):
                continue
            name = self._gate.file_name(file.id, file.name)
            imported = self._read_imported(file.extra, "media", self._gate.deployments[file.deployment_id])
            defaults = {
                "filePath": normalize_cell("filePath", name, 0),
                "fileName": None if "filePath" in imported else name.rsplit("/", 1)[-1],
                "filePublic": "false",
                "fileMediatype": _media_type(name, bool(file.frame_rate)),
            }
            identity = {
                "mediaID": self._media_names(file.id, imported.get("mediaID")),
                "deploymentID": deployment_name,
                "timestamp": iso(file.time, offset_for(self._gate, file, file.deployment_id)),
            }
            yield defaults | imported | identity

    def _list_observations(self) -> Iterator[Cells]:
        for cells in self._list_event_rows():
            self._row_count += 1
            self._levels.add(cells["observationLevel"])
            if (cells["observationLevel"], cells["observationType"]) == ("event", Kind.ANIMAL):
                self._occurrence_counts[cells.get("scientificName") or ""] += 1
            yield cells

    def _list_event_rows(self) -> Iterator[Cells]:
        gate = self._gate
        taxa = get_taxon_table(gate, self._filters)
        label_ids = defaultdict(list)
        for event_id, label_id in zip(taxa["event"].tolist(), taxa["label"].tolist(), strict=True):
            label_ids[event_id].append(label_id)
        unclassified = self._effort.unclassified_events
        pending = {
            event_id: span
            for event_id, *span in zip(*(values.tolist() for values in unclassified.values()), strict=True)
        }
        records = filter(self._is_written, fetch(self._db, gate, ordered_ids(gate, self._filters)))
        for event_id, group in groupby(records, lambda record: record.event_id):
            event_records = list(group)
            rows = [
                ObservationRow(record.label_id, record.frame, bool(record.extra), self._describe_observation(record))
                for record in event_records
            ]
            yield from (row.cells for row in rows)
            first = event_records[0]
            cells = self._describe_event(
                event_id, first.starts, first.ends, offset_for(gate, first, first.deployment_id)
            )
            cells["eventID"] = rows[0].cells.get("eventID") or cells["eventID"]
            is_classified = pending.pop(event_id, None) is None
            yield from derive_event_rows(cells, f"event-{event_id}", rows, label_ids.get(event_id, ()), is_classified)
        for event_id, (deployment_id, start, end) in pending.items():
            if event_id in self._deployment_names_by_event and event_id not in self._unobserved_event_ids:
                cells = self._describe_event(event_id, start, end, gate.deployments[deployment_id].utc_offset_s)
                yield from derive_event_rows(cells, f"event-{event_id}", [], (), False)

    def _is_written(self, record: Record) -> bool:
        is_dated = record.media_id in self._media_names.given if record.media_id else record.starts is not None
        # A package may list files without observations, and gets them back that way.
        if record.source == PLACEHOLDER and record.status == Status.UNREVIEWED and record.media_extra:
            self._unobserved_event_ids.add(record.event_id)
            return False
        return is_dated and record.event_id in self._deployment_names_by_event and record.status != Status.REJECTED

    def _describe_event(self, event_id: int, start: int, end: int, utc_offset_s: int | None) -> Cells:
        return {
            "deploymentID": self._deployment_names_by_event[event_id],
            "eventID": f"event-{event_id}",
            "eventStart": iso(start, utc_offset_s),
            "eventEnd": iso(end, utc_offset_s),
        }

    def _describe_observation(self, record: Record) -> Cells:
        gate = self._gate
        label = gate.snapshot.labels[record.label_id]
        is_by_person = record.reviewer is not None and (record.checked or not record.review_id)
        is_organism = label.kind in (Kind.ANIMAL, Kind.HUMAN)
        times = (record.time, record.time) if record.media_id else (record.starts, record.ends)
        # The standard has no type for other objects, and a file that cannot be read is not classified.
        other_type = Kind.UNKNOWN if label.kind == Kind.OBJECT else UNCLASSIFIED.kind
        cells = self._describe_event(record.event_id, *times, offset_for(gate, record, record.deployment_id)) | {
            "observationLevel": "media" if record.media_id else "event",
            "observationType": label.kind if label.kind in BY_KIND else other_type,
            "scientificName": (label.scientific_name or label.name) if is_organism else None,
            "classificationMethod": "human" if is_by_person else "machine" if record.model else None,
            "classificationTimestamp": iso(record.reviewed_at, 0) if is_by_person else None,
        }
        if record.extra:
            cells = self._merge_imported(record, cells)
        if scientific_name := cells.get("scientificName"):
            self._taxa[scientific_name] = label
        if is_by_person:
            author = record.reviewer if record.review_id else gate.text(record.reviewer)
        else:
            author = record.model if record.extra is None else gate.text(record.model)
        cells |= {
            "observationID": self._observation_names(record.origin_id, cells.get("observationID")),
            "mediaID": self._media_names.given.get(record.media_id),
            "classifiedBy": author,
            "classificationProbability": None if record.checked else record.score,
            "observationComments": gate.text(record.note),
        }
        if label.kind in NOTHING_KINDS:
            return cells | {"count": None, "lifeStage": None, "behavior": None}
        if record.x is not None:
            sides = record.x, record.y, max(record.width, _POINT_SIDE), max(record.height, _POINT_SIDE)
            cells |= zip(BOX_COLUMNS, sides, strict=True)
        self._has_individuals |= bool(record.individual)
        stored_count = cast(int | None, record.count)  # typed as the tuple method of that name
        count = stored_count or (1 if is_organism and record.x is not None and not record.extra else None)
        return cells | {"count": count, "sex": record.sex, "individualID": record.individual}

    def _merge_imported(self, record: Record, cells: Cells) -> Cells:
        """Return the imported cells of `record`, except those that a review or a clock correction has outdated."""
        imported = self._read_imported(record.extra, "observations", self._gate.deployments[record.deployment_id])
        outdated = {"deploymentID"}
        if record.checked:
            outdated |= {"classificationMethod", "classificationTimestamp"}
        if record.status == Status.CORRECTED:
            outdated |= {"observationType", "scientificName"}
        if record.clock_corrected:
            outdated |= {"eventStart", "eventEnd"}
        if self._gate.access.exact:  # an optional cell that was empty stays empty
            kept = outdated | {"eventStart", "eventEnd", "observationLevel", "observationType"}
            cells = {column: value for column, value in cells.items() if column in kept}
        return cells | {column: value for column, value in imported.items() if column not in outdated}

    def _read_imported(self, extra: str | None, table: str, deployment: Deployment) -> Cells:
        cells: Cells = {}
        for column, text in self._gate.extra(extra, HARMLESS[table]).items():
            if (value := normalize_cell(column, text, deployment.utc_offset_s or 0)) is None:
                self._invalid_counts[column] += 1
            elif value:
                cells[column] = value
        return cells


def _media_type(name: str, is_video: bool) -> str:
    known = _MEDIA_TYPES.guess_type(name, strict=False)[0] or ""
    return known if known.startswith(("image/", "video/")) else "video/x-unknown" if is_video else "image/jpeg"


def _as_imported(imported: str | None, current: str | None) -> str | None:
    """The imported spelling of a time, as long as it still means the same moment."""
    return imported if imported and current and parse_timestamp(imported) == parse_timestamp(current) else current
