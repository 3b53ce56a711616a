"""Detection histories of species, and capture histories of individuals, by site and occasion."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spoorkit.core.clock import DAY_S, iso
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.limits import MAX_OCCASIONS
from spoorkit.project.detections import Timing, find_detections, locate_events, report_timing, report_unusable_events
from spoorkit.project.ecology import Floats, Ints, pack_keys
from spoorkit.project.effort import Effort, compute_effort
from spoorkit.project.gate import Deployment, Filter, Gate
from spoorkit.project.individuals import Animal
from spoorkit.project.label_hierarchy import get_ancestors
from spoorkit.project.omissions import Omission, report_omission

MISSING = -1


@dataclass(frozen=True)
class SurveyGrid:
    """The effort of each site in each occasion."""

    sites: list[Deployment]
    """The last deployment of each site that has a position, or else its last."""
    site_indices: Ints
    """By deployment id: the index into `sites`, or -1."""
    edges: Ints
    """The first second of each occasion, then the second after the last."""
    camera_days: Floats
    """Shape (sites, occasions)."""
    is_complete: NDArray[np.bool_]
    """Shape (sites, occasions): a camera worked, and all the files are classified. Only then is absence evidence."""
    omissions: list[Omission]

    @property
    def dates(self) -> list[str]:
        return [str(iso(int(edge)))[:10] for edge in self.edges[:-1]]

    def find_cells(self, deployment_ids: NDArray[np.integer], times: Ints) -> tuple[Ints, Ints]:
        """Return the site index and the occasion index of each record."""
        return self.site_indices[deployment_ids], np.searchsorted(self.edges[1:-1], times, "right")


@dataclass(frozen=True)
class DetectionHistories:
    grid: SurveyGrid
    histories: dict[int, NDArray[np.int8]]
    """By label id, shape (sites, occasions): 1, 0 or `MISSING`."""
    omissions: list[Omission]


@dataclass(frozen=True)
class CaptureHistories:
    grid: SurveyGrid
    captures: list[tuple[Animal, list[tuple[int, int]]]]
    """Each animal that has a capture, with its sorted (occasion index, site index) pairs."""
    omissions: list[Omission]


def build_survey_grid(gate: Gate, filters: Filter, occasion_days: int) -> SurveyGrid:
    """Divide the effort into occasions. Raises SpoorkitError if there is none, or if it spans too many."""
    effort = compute_effort(gate, filters)
    edges = _compute_edges(effort, filters, occasion_days)
    deployments_by_site = defaultdict(list)
    for deployment in gate.deployments_in(filters):
        deployments_by_site[deployment.site_id].append(deployment)
    groups = list(deployments_by_site.values())
    sites = [max(group, key=lambda row: (row.latitude is not None, row.id)) for group in groups]
    site_indices = gate.by_deployment({row.id: index for index, group in enumerate(groups) for row in group}, -1)
    interval_sites = site_indices[effort.classified.deployment_ids]
    camera_days = np.array(
        [effort.classified.select(interval_sites == index).sum_days_by_occasion(edges) for index in range(len(sites))]
    ).round(3)

    reason = "the clock was reset, so they have no valid dates. Correct the clock."
    misdated_sites = (gate.deployments[index].site for index in effort.misdated.deployment_ids.tolist())
    omissions = [
        *effort.omissions,
        *report_omission("misdated", effort.misdated.total_days, "camera-day", reason, misdated_sites),
        *report_unusable_events(gate, filters),
    ]
    grid = SurveyGrid(sites, site_indices, edges, camera_days, camera_days > 0, omissions)
    events = effort.unclassified_events
    for times in (events["start"], events["end"]):
        mask = (site_indices[events["deployment"]] >= 0) & (times >= edges[0]) & (times < edges[-1])
        grid.is_complete[grid.find_cells(events["deployment"][mask], times[mask])] = False
    return grid


def build_detection_histories(gate: Gate, filters: Filter, occasion_days: int) -> DetectionHistories:
    """Return a history for each detected label, and for each label that `filters` names."""
    grid = build_survey_grid(gate, filters, occasion_days)
    # Lower taxa are needed too: where a fox was seen, the dog family was not absent.
    ancestors = get_ancestors(gate.snapshot)
    lower_ids = [label_id for label_id, higher_ids in ancestors.items() if not higher_ids.isdisjoint(filters.label)]
    detections = find_detections(gate, filters.model_copy(update={"label": [*filters.label, *lower_ids]}))
    is_requested = gate.match_labels(filters).take(detections.label_ids) | (not filters.label)
    label_ids = {*detections.label_ids[is_requested].tolist(), *(gate.snapshot.labels.keys() & filters.label)}
    histories = {label_id: np.where(grid.is_complete, 0, MISSING).astype(np.int8) for label_id in sorted(label_ids)}
    valid = detections.select(detections.timing == Timing.VALID)
    site_indices, occasion_indices = grid.find_cells(valid.deployment_ids, valid.starts)
    _, last_occasion_indices = grid.find_cells(valid.deployment_ids, valid.ends)
    for label_id, history in histories.items():
        is_lower = np.isin(
            valid.label_ids, [lower for lower, higher_ids in ancestors.items() if label_id in higher_ids]
        )
        history[site_indices[is_lower], occasion_indices[is_lower]] = MISSING
        is_own = valid.label_ids == label_id
        # An event that runs into the next occasion counts once, but the animal was not absent there.
        history[site_indices[is_own], last_occasion_indices[is_own]] = MISSING
        history[site_indices[is_own], occasion_indices[is_own]] = 1
    omissions = report_timing(
        gate, detections.deployment_ids[is_requested], detections.timing[is_requested], "detection"
    )
    return DetectionHistories(grid, histories, [*grid.omissions, *omissions])


def build_capture_histories(gate: Gate, filters: Filter, occasion_days: int, animals: list[Animal]) -> CaptureHistories:
    """Return the occasions and sites at which each of the named `animals` was seen."""
    grid = build_survey_grid(gate, filters, occasion_days)
    rows = np.concatenate([np.empty(0, np.intp), *(animal.places for animal in animals)])
    animal_indices = np.repeat(np.arange(len(animals)), [len(animal.places) for animal in animals])
    columns = gate.snapshot.columns
    order = np.argsort(pack_keys(columns["deployment"][rows], columns["time"][rows]))
    animal_indices = animal_indices[order]
    deployment_ids, times, offsets = (columns[name][rows[order]] for name in ("deployment", "time", "utc_offset_s"))
    _, timing = locate_events(gate, {"deployment": deployment_ids, "start": times, "utc_offset_s": offsets})
    is_valid = timing == Timing.VALID
    site_indices, occasion_indices = grid.find_cells(deployment_ids[is_valid], times[is_valid])
    cells = defaultdict(list)
    for animal_index, occasion, site in np.unique([animal_indices[is_valid], occasion_indices, site_indices], axis=1).T:
        cells[int(animal_index)].append((int(occasion), int(site)))
    captures = [(animals[index], animal_cells) for index, animal_cells in cells.items()]
    return CaptureHistories(grid, captures, [*grid.omissions, *report_timing(gate, deployment_ids, timing, "sighting")])


def _compute_edges(effort: Effort, filters: Filter, occasion_days: int) -> Ints:
    if occasion_days < 1:
        raise SpoorkitError(f"occasion_days must be at least 1, got {occasion_days}.")
    if not len(effort.operating.starts):
        raise SpoorkitError("Detection histories need a deployment with dated files, and no selected one has any.")
    first, after = filters.window
    first = int(effort.operating.starts.min()) // DAY_S * DAY_S if first is None else first
    after = int(effort.operating.ends.max()) + 1 if after is None else after
    if (occasion_count := (after - first) / (occasion_days * DAY_S)) > MAX_OCCASIONS:
        raise SpoorkitError(
            f"The dates span {occasion_count:,.0f} occasions, and the limit is {MAX_OCCASIONS:,}. "
            "Check the cameras' clocks, or choose longer occasions."
        )
    return np.append(np.arange(first, after, occasion_days * DAY_S), after)
