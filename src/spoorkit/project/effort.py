"""Survey effort: the time in which a camera was working and its files were classified.

The dashboard, the exports and the estimators all take their effort from `compute_effort`.
"""

from dataclasses import dataclass

import numpy as np

from spoorkit.core.clock import DAY_S
from spoorkit.project.ecology import Floats, Ints
from spoorkit.project.event_tables import get_event_table
from spoorkit.project.gate import Filter, Gate, Mask
from spoorkit.project.intervals import Intervals
from spoorkit.project.label_hierarchy import get_ancestors, get_kingdom_label_id
from spoorkit.project.omissions import Omission, OmissionCode, report_omission
from spoorkit.project.operation import get_operation
from spoorkit.project.snapshot_cache import Columns, select_rows

_REASONS: dict[OmissionCode, str] = {
    "no_media": "no file is dated within the deployment. Add its card, or set its Working until date.",
    "outage": "a long gap in the files suggests that the camera was off. If it worked, set its Working until date.",
    "clock_reset": "the clock was reset, so files cannot be matched to these dates. Correct the clock.",
    "unclassified": "their files are not classified, not readable, or excluded by the status filter or your role.",
}


@dataclass(frozen=True)
class Effort:
    """The effort of the deployments and dates that a filter selects."""

    operating: Intervals
    """When a camera was working, with a valid clock."""
    classified: Intervals
    """The part of `operating` whose files are classified. Absence can be inferred only here."""
    misdated: Intervals
    """Classified time on a reset clock. Its duration is valid and its dates are not, so it counts only in rates."""
    unclassified_events: Columns
    """The `event`, `deployment`, `start` and `end` of each event that is not fully classified, at any date."""
    omissions: tuple[Omission, ...]

    @property
    def camera_days(self) -> float:
        return self.classified.total_days + self.misdated.total_days

    def sum_days_by_deployment(self, size: int) -> Floats:
        """Return the camera-days of each deployment id below `size`."""
        return self.classified.sum_days_by_deployment(size) + self.misdated.sum_days_by_deployment(size)


def compute_effort(gate: Gate, filters: Filter) -> Effort:
    """Return the effort for the sites, dates and statuses in `filters`.

    Declared dates hold unless a health finding contradicts them. Without declared dates, a deployment runs from its
    first file to its last. Each event stands for the time that is nearest to it, and that time is missing if the event
    is unclassified. So a partly classified survey has the same expected rates as a fully classified one.
    """
    key = "effort", gate.access, filters.model_dump_json(include={"site", "since", "until", "status"})
    return gate.snapshot.cache.get_result(key, lambda: _compute_effort(gate, filters))


def _compute_effort(gate: Gate, filters: Filter) -> Effort:
    is_selected = gate.match_sites(filters)

    def apply_filters(intervals: Intervals) -> Intervals:
        return intervals.select(is_selected[intervals.deployment_ids]).clip(*filters.window)

    def report(code: OmissionCode, days_by_deployment: Floats) -> list[Omission]:
        sites = (gate.deployments[index].site for index in np.flatnonzero(days_by_deployment > 0.005).tolist())
        return report_omission(code, float(days_by_deployment.sum()), "camera-day", _REASONS[code], sites)

    operation = get_operation(gate)
    events = get_event_table(gate, filters)
    is_unclassified = _find_unclassified(gate, events)
    operating = apply_filters(operation.dated)
    classified = apply_filters(_remove_unclassified(operation.dated, events, is_unclassified))
    is_kept = is_selected[operation.misdated.deployment_ids] & (filters.window == (None, None))
    all_misdated = operation.misdated.select(is_kept)
    misdated = _remove_unclassified(all_misdated, events, is_unclassified)

    size = len(is_selected)
    excluded_days = {
        code: apply_filters(spans).sum_days_by_deployment(size) for code, spans in operation.excluded.items()
    }
    misdated_days = all_misdated.sum_days_by_deployment(size)
    # The time on a reset clock is counted in place of the dates that it covered.
    for code in ("clock_reset", "no_media"):
        excluded_days[code] = (excluded_days[code] - misdated_days).clip(min=0)
    excluded_days["unclassified"] = (
        operating.sum_days_by_deployment(size)
        - classified.sum_days_by_deployment(size)
        + misdated_days
        - misdated.sum_days_by_deployment(size)
    )
    omissions = tuple(omission for code, days in excluded_days.items() for omission in report(code, days))
    event_spans = {name: events[name] for name in ("event", "deployment", "start", "end")}
    return Effort(operating, classified, misdated, select_rows(event_spans, np.flatnonzero(is_unclassified)), omissions)


def _find_unclassified(gate: Gate, events: Columns) -> Mask:
    # Animals that this user may not see must not become absences.
    is_unclassified: Mask = events["unclassified"] | (events["person_and_animal"] & (not gate.access.people))
    if events["unnamed"].any() and get_ancestors(gate.snapshot).keys() - {get_kingdom_label_id(gate.snapshot)}:
        # In a project that names species, a camera that has had only a detector is not classified yet.
        has_classifier = gate.by_deployment({}, False)
        has_classifier[events["deployment"][events["named_by_model"]]] = True
        is_unclassified |= events["unnamed"] & ~has_classifier.take(events["deployment"])
    return is_unclassified


def _remove_unclassified(intervals: Intervals, events: Columns, is_unclassified: Mask) -> Intervals:
    """Divide each interval among its events, and return the parts that belong to classified ones."""
    if not is_unclassified.any() or not len(intervals.starts):
        return intervals
    interval_indices = intervals.find_indices(events["deployment"], events["start"])
    event_indices = np.flatnonzero(interval_indices >= 0)
    interval_indices = interval_indices[event_indices]
    is_missing = is_unclassified[event_indices]
    # A run is a sequence of events of one interval in the same state.
    is_interval_first = np.diff(interval_indices, prepend=-1) != 0
    run_firsts = np.flatnonzero(is_interval_first | np.diff(is_missing, prepend=False))
    run_intervals = intervals.select(interval_indices[run_firsts])
    previous_ends = events["end"][event_indices[run_firsts - 1]]
    boundaries = _find_boundaries(previous_ends, events["start"][event_indices[run_firsts]])
    starts = np.where(is_interval_first[run_firsts], run_intervals.starts, boundaries)
    ends = np.where(np.roll(is_interval_first[run_firsts], -1), run_intervals.ends, np.roll(starts, -1))
    runs = Intervals(run_intervals.deployment_ids, starts, ends).select(~is_missing[run_firsts])
    eventless = intervals.select(np.bincount(interval_indices, minlength=len(intervals.starts)) == 0)
    merged = Intervals(*map(np.append, vars(runs).values(), vars(eventless).values(), strict=True))
    return merged.select(np.lexsort((merged.starts, merged.deployment_ids)))


def _find_boundaries(previous_ends: Ints, starts: Ints) -> Ints:
    """Return the midpoint between two events, moved to the nearest midnight if one lies between them."""
    midpoints = (np.minimum(previous_ends, starts) + starts) // 2
    midnights = (midpoints + DAY_S // 2) // DAY_S * DAY_S
    return np.where((previous_ends < midnights) & (midnights <= starts), midnights, midpoints)
