"""Hand a project's observations to R, GBIF or a donor."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from spoorkit.core.choices import check_choice
from spoorkit.core.options import OCCASION_DAYS, ExportFormat
from spoorkit.jobs.exporters import ExportRequest, get_exporter
from spoorkit.jobs.paths import check_output
from spoorkit.project.accounts import OWNER
from spoorkit.project.detached import open_project_for_output
from spoorkit.project.exports import ExportSummary
from spoorkit.project.gate import Access, Filter, Gate
from spoorkit.project.omissions import Omission, report_omission
from spoorkit.project.snapshot import Snapshots
from spoorkit.project.store import Project

_EARLIER_EXPORT = rb"(?s)\A(%b)" % b"|".join(get_exporter(format).signature for format in get_args(ExportFormat))


def export_project(
    project: str | Path,
    format: ExportFormat,
    out: str | Path,
    *,
    exact_locations: bool = False,
    include_people: bool = False,
    reviewed_only: bool = False,
    occasion_days: int = OCCASION_DAYS,
) -> ExportSummary:
    """Write the project to `out`, with positions on the grid and no event that has a person, unless asked.

    Camtrap DP goes to a directory, or to a `.zip`. Returns the number of rows, and what was left out and why.
    """
    out = Path(out)
    check_choice("format", format, ExportFormat)
    exporter = get_exporter(format)
    if not exporter.writes_directory or out.suffix.lower() == exporter.suffix:
        check_output(out, _EARLIER_EXPORT)
    with open_project_for_output(project, out) as opened:
        gate = Gate(Snapshots(opened).latest(), Access(exact_locations, include_people))
        filters = Filter(status=["confirmed", "corrected"] if reviewed_only else [])
        return write_export(opened, ExportRequest(format, gate, OWNER.access, filters, occasion_days, OWNER.name), out)


def write_export(project: Project, request: ExportRequest, out: Path) -> ExportSummary:
    """Record the export in the audit log, then write it. The caller has checked the user's access."""
    access = request.gate.access
    details = ("exact locations",) * access.exact + ("with people",) * access.people
    project.log(request.user_name, "export", ", ".join((request.format, *details)))
    exporter = get_exporter(request.format)
    with project.read() as db:
        summary = exporter.write(out, db, request)
    if not exporter.lists_observations:
        return summary
    return replace(summary, omissions=[*summary.omissions, *_report_excluded(request)])


def _report_excluded(request: ExportRequest) -> list[Omission]:
    """Count the observations that the gate hides, as far as the user may know of them, and the unreviewed ones."""
    gate, filters = request.gate, request.filters
    hidden_count = np.count_nonzero(request.aggregate_gate.select(filters) & ~gate.select(filters))
    omissions = report_omission("people", int(hidden_count), "observation", "in events with a person.")
    if filters.status and "unreviewed" not in filters.status:
        unreviewed_count = np.count_nonzero(gate.select(filters.model_copy(update={"status": ["unreviewed"]})))
        omissions += report_omission("unreviewed", int(unreviewed_count), "observation", "not reviewed.")
    return omissions
