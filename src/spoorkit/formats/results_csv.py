"""Results as CSV: a row for each observation, and at least one for each file."""

from collections.abc import Iterable, Iterator
from typing import TextIO

from spoorkit.core.observations import Kind, MediaResult, Observation
from spoorkit.formats.table import write_table

OBSERVATION_COLUMNS = (
    *("file", "frame", "captured_at", "kind", "label", "scientific_name", "score"),
    *("x", "y", "width", "height", "track", "error"),
)
COLUMNS = (
    *OBSERVATION_COLUMNS,
    *("file_label", "source", "detection_score", "repeated", "camera", "event", "model", "time_s"),
    *("top_class", "top_class_score"),
)
RESULTS_CSV_SIGNATURE = rb",event,model(,time_s)?(,top_class,top_class_score)?\r?\n"
"""The end of the header, in every release."""


def write_results_csv(stream: TextIO, results: Iterable[MediaResult], model: str) -> None:
    rows = ([row.get(column) for column in COLUMNS] for result in results for row in _rows(result, model))
    write_table(stream, COLUMNS, rows)


def _rows(result: MediaResult, model: str) -> Iterator[dict[str, object]]:
    captured_at = result.capture and result.capture.captured_at
    shared: dict[str, object] = {
        "file": result.media.name,
        "captured_at": captured_at and captured_at.isoformat(),
        "file_label": result.group,
        "camera": result.camera,
        "event": result.event,
        "model": model,
    }
    for observation in result.every_frame or result.observations:
        yield shared | _cells(observation)
    if result.error:
        yield shared | {"kind": Kind.ERROR, "error": result.error}


def _cells(observation: Observation) -> dict[str, object]:
    cells: dict[str, object] = {
        "frame": observation.frame,
        "kind": observation.kind,
        "label": observation.label,
        "scientific_name": observation.taxon.scientific_name,
        "score": round(observation.score, 4),
        "source": observation.source,
        "track": observation.track,
        "time_s": None if observation.time_s is None else round(observation.time_s, 3),
    }
    if detection := observation.detection:
        cells |= {side: round(value, 4) for side, value in detection.box.to_columns().items()}
        cells |= {"detection_score": round(detection.confidence, 4), "repeated": str(observation.repeated).lower()}
    if observation.top_class:
        cells |= {"top_class": observation.top_class[0].label, "top_class_score": round(observation.top_class[1], 4)}
    return cells
