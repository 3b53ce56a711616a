"""Event-level Camtrap DP observations, derived from media-level ones. GBIF publishes only the event level."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from spoorkit.core.observations import Kind
from spoorkit.formats.camtrap_dp import DERIVED_TAG
from spoorkit.project.labels import UNCLASSIFIED

Cells = dict[str, Any]
_CLASSIFICATION_COLUMNS = (
    "observationType",
    "scientificName",
    "classificationMethod",
    "classifiedBy",
    "classificationTimestamp",
    "classificationProbability",
)


class ObservationRow(NamedTuple):
    label_id: int
    frame: int | None
    is_imported: bool
    cells: Cells


def derive_event_rows(
    event_cells: Cells, id_prefix: str, rows: Sequence[ObservationRow], label_ids: Collection[int], is_classified: bool
) -> Iterator[Cells]:
    """Yield the event-level rows that one event lacks, so that it has one for each taxon.

    `event_cells` are the columns that identify the event. `rows` are its observations as written, and `label_ids` the
    labels that it counts as: see `get_taxon_table`. An event with none of them is blank, or else unclassified.
    """
    event_level = [row for row in rows if row.cells["observationLevel"] == "event"]
    base = event_cells | {"observationLevel": "event", "observationTags": DERIVED_TAG}
    covered_ids = {row.label_id for row in event_level}
    types = {row.cells["observationType"] for row in event_level}
    groups: dict[int, list[ObservationRow]] = {}
    for row in rows:
        if row.label_id in label_ids and row.label_id not in covered_ids:
            groups.setdefault(row.label_id, []).append(row)
    has_animal = Kind.ANIMAL in types or any(
        group[0].cells["observationType"] == Kind.ANIMAL for group in groups.values()
    )
    for label_id, group in groups.items():
        observation_type = group[0].cells["observationType"]
        # An unidentified box beside an identified animal is most often another view of it.
        if observation_type != Kind.UNKNOWN or not (has_animal or Kind.UNKNOWN in types):
            types.add(observation_type)
            yield base | _summarize_rows(group) | {"observationID": f"{id_prefix}-{label_id}"}
    # A package's blank time-lapse frames are not events, and go back as they came.
    blanks = [row for row in rows if row.cells["observationType"] == Kind.BLANK and not row.is_imported]
    if not is_classified and UNCLASSIFIED.kind not in types:
        yield base | {"observationID": f"{id_prefix}-unclassified", "observationType": UNCLASSIFIED.kind}
    elif blanks and not types and not label_ids:
        yield base | _summarize_rows(blanks) | {"observationID": f"{id_prefix}-blank"}


def _summarize_rows(rows: Sequence[ObservationRow]) -> Cells:
    """The count is the largest in any one frame, which is the least number of animals that were there."""
    cells = [row.cells for row in rows]
    best = max(
        cells, key=lambda row: (row.get("classificationMethod") == "human", row["classificationProbability"] or 0)
    )
    counts = Counter[tuple[str, int | None]]()
    for row in rows:
        counts[row.cells["mediaID"], row.frame] += row.cells["count"] or row.cells.get("bboxX") is not None
    summary = {column: best.get(column) for column in _CLASSIFICATION_COLUMNS} | {"count": max(counts.values()) or None}
    for column in ("sex", "lifeStage", "individualID"):
        values = {row.get(column) or None for row in cells}
        if len(values) == 1 or (len(values := values - {None}) == 1 and (summary["count"] or 1) == 1):
            summary[column] = values.pop()
    return summary
