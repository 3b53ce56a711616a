"""The dashboard's figures: detection rates, activity, camera health and the model's accuracy."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from spoorkit.core.clock import iso
from spoorkit.core.observations import Kind
from spoorkit.project.counts import count_statuses
from spoorkit.project.detection_counts import DetectionCounts, count_detections, report_uncounted
from spoorkit.project.detections import report_unusable_events
from spoorkit.project.ecology import activity_curve
from spoorkit.project.effort import compute_effort
from spoorkit.project.gate import Filter, Gate, GatedText
from spoorkit.project.health import FindingKind
from spoorkit.project.label_hierarchy import get_ancestors
from spoorkit.project.labels import UNCLASSIFIED
from spoorkit.project.omissions import Omission
from spoorkit.project.schema import Status
from spoorkit.project.snapshot import NONE

_CURVE_COUNT = 4


@dataclass(frozen=True)
class LabelledRow:
    label_id: int
    label: str
    scientific_name: str


@dataclass(frozen=True)
class DetectionRate(LabelledRow):
    detections: int
    """Independent detections within the effort."""
    rate: float | None
    """Per 100 trap-days; None under one day of effort."""


@dataclass(frozen=True)
class ActivityCurves(LabelledRow):
    clock: list[float]
    clock_n: int
    solar: list[float]
    solar_n: int


@dataclass(frozen=True)
class ModelScore(LabelledRow):
    predicted: int
    actual: int
    right: int


@dataclass(frozen=True)
class HealthFinding:
    deployment: int
    site: GatedText
    kind: FindingKind
    starts: str | None
    ends: str | None
    files: int


@dataclass(frozen=True)
class Dashboard:
    observations: int
    statuses: dict[str, int]
    sites: int
    trap_days: float
    taxa: int
    """The detected taxa, without those that are a higher taxon of another one."""
    species: list[DetectionRate]
    omissions: list[Omission]
    activity: list[ActivityCurves]
    health: list[HealthFinding]
    model: list[ModelScore]


def get_dashboard(gate: Gate, filters: Filter, interval_s: int) -> Dashboard:
    """Return the figures for `filters`. Detections within `interval_s` of the previous one count as one."""
    key = "dashboard", gate.access, filters.model_dump_json(), interval_s
    return gate.snapshot.cache.get_result(key, lambda: _compute_dashboard(gate, filters, interval_s))


def _compute_dashboard(gate: Gate, filters: Filter, interval_s: int) -> Dashboard:
    effort = compute_effort(gate, filters)
    partitions = count_detections(gate, filters, interval_s)
    counts = Counter[int]()
    for partition in partitions:
        counts.update(partition.by_label)
    label_ids = sorted(counts, key=lambda label_id: (-counts[label_id], label_id))
    ancestors = get_ancestors(gate.snapshot)
    trap_days = effort.camera_days
    deployments = gate.deployments_in(filters)
    statuses = count_statuses(gate, filters)
    return Dashboard(
        observations=sum(statuses.values()),
        statuses=statuses,
        sites=len({deployment.site_id for deployment in deployments}),
        trap_days=round(trap_days, 1),
        taxa=len(set(label_ids).difference(*(ancestors.get(label_id, ()) for label_id in label_ids))),
        species=[
            DetectionRate(
                *_get_names(gate, label_id),
                counts[label_id],
                round(100 * counts[label_id] / trap_days, 2) if round(trap_days, 1) >= 1 else None,
            )
            for label_id in label_ids
        ],
        omissions=[*effort.omissions, *report_uncounted(gate, partitions), *report_unusable_events(gate, filters)],
        activity=[_compute_activity(gate, label_id, partitions) for label_id in label_ids[:_CURVE_COUNT]],
        health=[
            HealthFinding(deployment.id, deployment.site, kind, iso(starts), iso(ends), file_count)
            for deployment in deployments
            for kind, starts, ends, file_count in deployment.findings
            if kind != "clock_gap"
        ],
        model=_score_model(gate, filters),
    )


def _compute_activity(gate: Gate, label_id: int, partitions: list[DetectionCounts]) -> ActivityCurves:
    clock_counts, solar_counts = np.sum([partition.get_activity(gate, label_id) for partition in partitions], axis=0)
    return ActivityCurves(
        *_get_names(gate, label_id),
        clock=activity_curve(clock_counts),
        clock_n=int(clock_counts.sum()),
        solar=activity_curve(solar_counts),
        solar_n=int(solar_counts.sum()),
    )


def _score_model(gate: Gate, filters: Filter) -> list[ModelScore]:
    """Return precision and recall counts over the boxes and pictures that a reviewer has looked at."""
    columns = gate.snapshot.columns
    if not columns["checked"].any():
        return []
    reviewed = Filter(
        **filters.model_dump(include={"site", "since", "until"}), status=["confirmed", "corrected", "rejected"]
    )
    indices = np.flatnonzero(gate.select(reviewed) & columns["checked"])
    indices = indices[columns["media"][indices] != NONE]
    predicted, final, media, statuses = (columns[name][indices] for name in ("predicted", "label", "media", "status"))
    # What a person adds counts as missed only where a model has seen the picture.
    is_standing = (statuses != Status.REJECTED) & np.isin(media, media[predicted > 0])
    size = max(gate.snapshot.labels, default=0) + 1
    predicted_counts = np.bincount(predicted, minlength=size)
    actual_counts = np.bincount(final[is_standing], minlength=size)
    correct_counts = np.bincount(final[is_standing & (predicted == final)], minlength=size)
    totals = (predicted_counts + actual_counts) * ~gate.of_kinds(Kind.UNKNOWN, Kind.ERROR, UNCLASSIFIED.kind)
    return [
        ModelScore(
            *_get_names(gate, label_id),
            *(int(counts[label_id]) for counts in (predicted_counts, actual_counts, correct_counts)),
        )
        for label_id in np.argsort(-totals, kind="stable").tolist()
        if label_id and totals[label_id]
    ]


def _get_names(gate: Gate, label_id: int) -> tuple[int, str, str]:
    label = gate.snapshot.labels[label_id]
    return label_id, label.name, label.scientific_name
