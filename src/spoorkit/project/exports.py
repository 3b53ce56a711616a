"""A project as CSV, GeoJSON or MegaDetector JSON, through a gate."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, TextIO

import numpy as np
from sqlalchemy import Connection

from spoorkit.core.boxes import BOX_COLUMNS, Box
from spoorkit.core.clock import iso, to_datetime
from spoorkit.core.observations import Capture, Detection, Kind
from spoorkit.core.taxon import UNKNOWN
from spoorkit.formats.json_stream import write_json_stream
from spoorkit.formats.megadetector import CATEGORY_IDS, Entry, Image, write_megadetector
from spoorkit.formats.results_csv import OBSERVATION_COLUMNS
from spoorkit.formats.table import write_table
from spoorkit.project.gate import Filter, Gate, Mask
from spoorkit.project.labels import NOTHING_KINDS, UNCLASSIFIED
from spoorkit.project.omissions import Omission, report_omission
from spoorkit.project.rows import describe, fetch
from spoorkit.project.schema import Record, Status
from spoorkit.project.snapshot import NONE

COLUMNS = (
    *OBSERVATION_COLUMNS,
    *("latitude", "longitude", "sha256", "status", "reviewer", "reviewed_at", "predicted_label"),
    *("count", "sex", "individual", "note", "site", "event", "grid_degrees"),
    *("source", "detection_score", "repeated", "model"),
)


@dataclass(frozen=True)
class ExportSummary:
    """What an export holds, and what it leaves out."""

    row_count: int
    """Rows of the table, features of GeoJSON, files of MegaDetector JSON, or observations of Camtrap DP."""
    omissions: list[Omission] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    occurrence_count: int | None = None
    """For Camtrap DP, the event-level animal observations, which GBIF publishes."""


def report_rejected(gate: Gate, filters: Filter) -> list[Omission]:
    """Count the selected observations that a format without a status would misrepresent as sightings."""
    count = np.count_nonzero(gate.select(filters) & (gate.snapshot.columns["status"] == Status.REJECTED))
    return report_omission("unsupported", int(count), "observation", "rejected, which this format cannot express.")


def ordered_ids(gate: Gate, filters: Filter) -> list[int]:
    """By event and file, with each file's best score first."""
    return _sort_ids(gate, gate.select(filters))


def _sort_ids(gate: Gate, mask: Mask) -> list[int]:
    ids, score, media, event = (gate.snapshot.columns[name][mask] for name in ("id", "score", "media", "event"))
    ordered: list[int] = ids[np.lexsort((ids, -score, media, event))].tolist()
    return ordered


def write_csv(stream: TextIO, db: Connection, gate: Gate, filters: Filter) -> ExportSummary:
    ids = ordered_ids(gate, filters)
    write_table(stream, COLUMNS, (map(record.get, COLUMNS) for record in _records(db, gate, ids)))
    return ExportSummary(len(ids))


def write_geojson(stream: TextIO, db: Connection, gate: Gate, filters: Filter) -> ExportSummary:
    """A point for each observation but the blanks; the geometry is null where the site has no position."""
    columns = gate.snapshot.columns
    is_selected = gate.select(filters)
    is_blank = is_selected & gate.of_kinds(Kind.BLANK).take(columns["label"]) & (not filters.label and not filters.kind)
    ids = _sort_ids(gate, is_selected & ~is_blank)
    features = (
        {
            "type": "Feature",
            "geometry": None
            if record["latitude"] is None
            else {"type": "Point", "coordinates": [record["longitude"], record["latitude"]]},
            "properties": {column: record[column] for column in COLUMNS if record.get(column) is not None},
        }
        for record in _records(db, gate, ids)
    )
    write_json_stream(stream, {"type": "FeatureCollection"}, "features", features, decimals=7)
    omissions = report_omission("unsupported", int(is_blank.sum()), "observation", "blank.")
    is_unlocated = gate.by_deployment({key: row.latitude is None for key, row in gate.deployments.items()}, False)
    unlocated_count = int(is_unlocated[columns["deployment"][is_selected & ~is_blank]].sum())
    warnings = (
        [f"Features with no position, which a map will not draw: {unlocated_count:,}."] if unlocated_count else []
    )
    return ExportSummary(len(ids), omissions, warnings)


def _records(db: Connection, gate: Gate, ids: list[int]) -> Iterator[dict[str, Any]]:
    for row in fetch(db, gate, ids):
        record = describe(gate, row)
        if record["kind"] in NOTHING_KINDS:  # these can remain from an earlier label
            record |= dict.fromkeys(("count", "sex", "individual"))
        numbers = {"score": row.score, "detection_score": row.detection_score} | dict(
            zip(BOX_COLUMNS, record["box"] or (), strict=False)
        )
        yield (
            record
            | {name: None if value is None else round(value, 4) for name, value in numbers.items()}
            | {
                "kind": Kind.UNKNOWN.value if record["kind"] == UNCLASSIFIED.kind else record["kind"],
                "sha256": gate.sha256(row.sha256, row.has_gps),
                "reviewed_at": iso(row.reviewed_at, 0),
                "grid_degrees": gate.grid_degrees,
                "repeated": str(row.repeated).lower(),
            }
        )


def write_megadetector_json(stream: TextIO, db: Connection, gate: Gate, filters: Filter) -> ExportSummary:
    """The format has no field for observations of a whole event, or for rejected ones, so those are left out."""
    columns = gate.snapshot.columns
    is_standing = gate.select(filters) & (columns["status"] != Status.REJECTED)
    is_event_level = columns["media"] == NONE
    rows = fetch(db, gate, _sort_ids(gate, is_standing & ~is_event_level))
    write_megadetector(
        stream, (_image(gate, list(group)) for _, group in groupby(rows, lambda row: row.media_id)), "spoorkit"
    )
    reason = "of a whole event, which this format cannot express."
    omissions = report_omission("unsupported", int((is_standing & is_event_level).sum()), "observation", reason)
    file_count = len(np.unique(columns["media"][is_standing & ~is_event_level]))
    warning = "File names are withheld, so Timelapse cannot match them to your photos. Export exact locations for that."
    return ExportSummary(
        file_count, [*omissions, *report_rejected(gate, filters)], [] if gate.access.exact else [warning]
    )


def _image(gate: Gate, rows: list[Record]) -> Image:
    file, entries, error = rows[0], [], ""
    for row in rows:
        label = gate.snapshot.labels[row.label_id]
        if label.kind in (Kind.ERROR, UNCLASSIFIED.kind):  # no detections would read as "empty"
            error = gate.error(file.error) or "no model or person has looked at it"
        elif label.kind != Kind.BLANK:
            sure = 1.0 if row.status != Status.UNREVIEWED and (row.checked or row.score is None) else None
            category = label.kind if label.kind in CATEGORY_IDS else "animal"
            box = Box(0, 0, 1, 1) if row.x is None else Box(row.x, row.y, row.width, row.height)
            names = (
                (UNKNOWN.label, str(UNKNOWN))
                if label.kind == Kind.UNKNOWN
                else (label.name, label.taxon or label.scientific_name or label.name)
            )
            frame = (row.frame or 0) if file.frame_rate else None
            entries.append(
                Entry(
                    label.kind,
                    Detection(category, sure or row.detection_score or 0.0, box),
                    frame,
                    (*names, sure or row.score or 0.0),
                )
            )
    taken = None if file.time is None else to_datetime(file.time)
    capture = Capture(file.media_width or 0, file.media_height or 0, taken, frame_rate=file.frame_rate)
    frames = sorted({*json.loads(file.frames or "[]"), *(entry.frame for entry in entries if entry.frame is not None)})
    return Image(gate.file_name(file.media_id, file.name), capture, error, frames, entries)
