"""The detections of aerial surveys as a table, through a gate and the project's filter."""

from collections.abc import Iterator
from typing import TextIO

from sqlalchemy import ColumnElement, Connection, exists, or_, select

from spoorkit.formats.table import write_table
from spoorkit.project.exports import ExportSummary
from spoorkit.project.gate import Filter, Gate
from spoorkit.project.omissions import report_omission
from spoorkit.project.schema.aerial import survey_finds, survey_reviews
from spoorkit.project.surveys import list_surveys, match_visible_finds

COLUMNS = "survey", "flown_on", "kind", "label", "score", "latitude", "longitude", "model"


def write_survey_finds(stream: TextIO, db: Connection, gate: Gate, filters: Filter) -> ExportSummary:
    """Write the finds that match `filters`. Rejected ones are never written, since the table has no status."""
    query = select(survey_finds).where(*_build_conditions(gate, filters)).order_by(survey_finds.c.id.desc())
    row_count = 0
    undated_count = 0

    def list_rows() -> Iterator[tuple[object, ...]]:
        nonlocal row_count, undated_count
        for survey in reversed(list_surveys(db, gate)):
            day = survey.flown_on and survey.flown_on[:10]
            if day and not str(filters.since or day) <= day <= str(filters.until or day):
                continue
            for find in db.execute(query.where(survey_finds.c.survey_id == survey.id)):
                if not day and filters.window != (None, None):
                    undated_count += 1
                    continue
                row_count += 1
                position = (find.latitude, find.longitude) if gate.access.exact else (survey.latitude, survey.longitude)
                score, model = (None, None) if find.detected_latitude is None else (find.score, survey.models)
                yield survey.name, survey.flown_on, find.kind, find.label, score, *position, model

    write_table(stream, COLUMNS, list_rows())
    omissions = report_omission("undated", undated_count, "detection", "their survey has no date.")
    warnings = ["Aerial surveys belong to no site, so the site filter was not applied."] if filters.site else []
    return ExportSummary(row_count, omissions, warnings)


def _build_conditions(gate: Gate, filters: Filter) -> Iterator[ColumnElement[bool]]:
    finds = survey_finds.c
    yield ~finds.rejected
    yield match_visible_finds(gate)
    if filters.label or filters.kind:
        names = [gate.snapshot.labels[label_id].name for label_id in gate.snapshot.labels.keys() & filters.label]
        yield finds.label.in_(names) | finds.kind.in_(filters.kind)
    if filters.min_score is not None:
        yield finds.score >= filters.min_score
    if filters.max_score is not None:
        yield finds.score <= filters.max_score
    if filters.status:
        is_reviewed = exists().where(survey_reviews.c.find_id == finds.id)
        by_status = {"unreviewed": ~is_reviewed, "confirmed": is_reviewed, "corrected": is_reviewed}
        yield or_(finds.rejected, *(by_status[status] for status in filters.status if status in by_status))
