"""The registry of export formats. To add one, extend `ExportFormat` and `get_exporter`; mypy reports a missing case."""

import shutil
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO, assert_never

from sqlalchemy import Connection

from spoorkit.core.options import ExportFormat
from spoorkit.formats.camtrap_dp import DESCRIPTOR
from spoorkit.formats.files import claim_folder, has_same_content, replacing, writing_text
from spoorkit.formats.history import remove_result
from spoorkit.formats.scratch import open_scratch_directory
from spoorkit.jobs.paths import table_mark
from spoorkit.project import exports, histories, history_exports, survey_export
from spoorkit.project.camtrap_export import CamtrapExport
from spoorkit.project.exports import ExportSummary
from spoorkit.project.footprints import write_measurements
from spoorkit.project.gate import Access, Filter, Gate
from spoorkit.project.individuals import named_animals
from spoorkit.project.omissions import report_omission


@dataclass(frozen=True)
class ExportRequest:
    format: ExportFormat
    gate: Gate
    """What the user asked the export to show."""
    user_access: Access
    """What the user may see."""
    filters: Filter
    occasion_days: int
    user_name: str

    @property
    def aggregate_gate(self) -> Gate:
        """The gate of histories, which count the animals in events with a person and show nothing of the person."""
        return Gate(self.gate.snapshot, replace(self.gate.access, people=self.user_access.people))


TextWriter = Callable[[TextIO, Connection, ExportRequest], ExportSummary]


@dataclass(frozen=True)
class Exporter:
    write: Callable[[Path, Connection, ExportRequest], ExportSummary]
    signature: bytes
    """A pattern for the start of its files. Any other file is the user's own, and is never replaced."""
    suffix: str = ".csv"
    writes_directory: bool = False
    """It writes a directory, unless the path has `suffix`."""
    lists_observations: bool = False
    """It has a record for each observation, so it omits those that the gate or the status filter excludes."""
    needs_exact_access: bool = False
    """It holds the distances between sites, even where it withholds their positions."""


def get_exporter(format: ExportFormat) -> Exporter:
    animal_columns = rb"individual,label,scientific_name,sex,"
    line_end = rb"(\r?\n|\Z)"
    match format:
        case "csv":
            return _make_observation_exporter(exports.write_csv, table_mark(exports.COLUMNS), ".csv")
        case "geojson":
            signature = rb'\{\n "type": "FeatureCollection",\n "features": \[\n'
            return _make_observation_exporter(exports.write_geojson, signature, ".geojson")
        case "megadetector":
            signature = rb'\{\n "info": \{[^}]*"detector": "spoorkit"'
            return _make_observation_exporter(exports.write_megadetector_json, signature, ".json")
        case "camtrap-dp":
            signature = rb"PK\x03\x04.{6}\x00\x00\x21\x00.{16}datapackage\.json"  # a first member with no date
            return Exporter(_write_camtrap_dp, signature, ".zip", writes_directory=True, lists_observations=True)
        case "occupancy":
            signature = rb"label,scientific_name,site,latitude,longitude,y_[-,\d_yefort]*" + line_end
            return Exporter(_write_as_text(_write_occupancy), signature)
        case "capture-history":
            return Exporter(_write_as_text(_write_capture_history), animal_columns + rb"ch[-,\d_y]*" + line_end)
        case "captures":
            signature = animal_columns + rb"occasion,starts,site,latitude,longitude(,x_m,y_m)?" + line_end
            return Exporter(_write_as_text(_write_captures), signature, needs_exact_access=True)
        case "detectors":
            signature = rb"site,x,y(,effort_[-\d]+)+" + line_end
            return Exporter(_write_as_text(_write_detectors), signature, needs_exact_access=True)
        case "measurements":
            return Exporter(_write_as_text(_write_measurements), rb"individual,trail,sex,foot,file,corrected")
        case "surveys":
            return Exporter(_write_as_text(_write_survey_finds), table_mark(survey_export.COLUMNS))
        case _:
            assert_never(format)


def _write_as_text(write_text: TextWriter) -> Callable[[Path, Connection, ExportRequest], ExportSummary]:
    def write(path: Path, db: Connection, request: ExportRequest) -> ExportSummary:
        with writing_text(path) as stream:
            return write_text(stream, db, request)

    return write


def _make_observation_exporter(
    write_text: Callable[[TextIO, Connection, Gate, Filter], ExportSummary], signature: bytes, suffix: str
) -> Exporter:
    write = _write_as_text(lambda stream, db, request: write_text(stream, db, request.gate, request.filters))
    return Exporter(write, signature, suffix, lists_observations=True)


def _write_occupancy(stream: TextIO, _: Connection, request: ExportRequest) -> ExportSummary:
    result = histories.build_detection_histories(request.aggregate_gate, request.filters, request.occasion_days)
    return ExportSummary(history_exports.write_occupancy(stream, request.gate, result), result.omissions)


def _build_capture_histories(db: Connection, request: ExportRequest) -> histories.CaptureHistories:
    gate = request.aggregate_gate
    animals = named_animals(db, gate, request.filters)
    return histories.build_capture_histories(gate, request.filters, request.occasion_days, animals)


def _write_capture_history(stream: TextIO, db: Connection, request: ExportRequest) -> ExportSummary:
    result = _build_capture_histories(db, request)
    return ExportSummary(history_exports.write_capture_history(stream, request.gate, result), result.omissions)


def _write_captures(stream: TextIO, db: Connection, request: ExportRequest) -> ExportSummary:
    result = _build_capture_histories(db, request)
    return ExportSummary(history_exports.write_captures(stream, request.gate, result), result.omissions)


def _write_detectors(stream: TextIO, _: Connection, request: ExportRequest) -> ExportSummary:
    grid = histories.build_survey_grid(request.aggregate_gate, request.filters, request.occasion_days)
    return ExportSummary(history_exports.write_detectors(stream, request.gate, grid), grid.omissions)


def _write_measurements(stream: TextIO, db: Connection, request: ExportRequest) -> ExportSummary:
    row_count, reasons = write_measurements(stream, db, request.gate, request.filters, request.user_name)
    reason = "; ".join(f"{name}, as {reason}" for name, reason in list(reasons.items())[:5]) + "."
    return ExportSummary(row_count, report_omission("unsupported", len(reasons), "file", reason, is_failure=True))


def _write_survey_finds(stream: TextIO, db: Connection, request: ExportRequest) -> ExportSummary:
    return survey_export.write_survey_finds(stream, db, request.gate, request.filters)


def _write_camtrap_dp(path: Path, db: Connection, request: ExportRequest) -> ExportSummary:
    # Staged beside the output, because the project's disk may be full or read-only.
    with open_scratch_directory(path.absolute().parent) as staging_directory:
        summary = CamtrapExport(db, request.gate, request.filters).write(staging_directory)
        (_zip_package if path.suffix.lower() == ".zip" else _copy_package)(staging_directory, path)
    return summary


def _zip_package(package: Path, out: Path) -> None:
    with replacing(out) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for file in sorted(package.iterdir()):
            member = zipfile.ZipInfo(file.name)  # with no date, so that equal exports are equal files
            member.compress_type, member.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
            with file.open("rb") as source, archive.open(member, "w", force_zip64=True) as target:
                shutil.copyfileobj(source, target)


def _copy_package(package: Path, out: Path) -> None:
    """The descriptor goes first and comes last, so that old and new tables together never pass for a package."""
    claim_folder(out, "Camtrap DP export")
    files = (*package.glob("*.csv"), package / DESCRIPTOR)
    if all(has_same_content(file, out / file.name) for file in files):
        return
    remove_result(out / DESCRIPTOR)
    for file in files:
        with replacing(out / file.name) as scratch:
            shutil.copyfile(file, scratch)
