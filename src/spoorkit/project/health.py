"""Evidence in a camera's capture times that it was not working as it should."""

import json
import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from spoorkit.core.clock import DAY_S, to_datetime
from spoorkit.project.ecology import Ints

_CLOCK_JUMP_S = 30 * DAY_S
_YEAR_S = 365 * DAY_S
_SILENT_DAYS = 7
# A camera that triggers at random goes this many of its usual gaps without a photo once in 20,000 times.
_SILENT_GAPS = 10
# Animals leave a site for months, so silence is evidence of failure only for a camera that triggered daily.
_OUTAGE_DAYS = 14
_MIN_ACTIVE_DAYS = 13
# With no declared dates, nothing shows that the camera stayed in the field between two seasons.
_MAX_UNDECLARED_GAP_S = 90 * DAY_S
_RUNAWAY_FILES, _RUNAWAY_FACTOR, _RUNAWAY_BLANK_SHARE = 300, 5, 0.9
_MOST_OF_A_KIND = 20

FindingKind = Literal["clock_reset", "clock_gap", "outside_dates", "outage", "silent", "stopped", "runaway", "no_media"]


class Finding(NamedTuple):
    """A period with a problem, on the camera's clock.

    `outage`, `no_media` and `clock_gap` (the true dates that a reset clock may have covered) reduce effort.
    `clock_reset` spans the wrong times themselves. The other kinds are warnings.
    """

    kind: FindingKind
    starts: int | None
    ends: int | None
    files: int = 0


def encode_findings(findings: Sequence[Finding]) -> str:
    """Return the JSON of `deployments.health`: for each finding, an array of its kind, start, end and file count."""
    return json.dumps([[finding.kind, finding.starts, finding.ends, finding.files] for finding in findings])


def decode_findings(text: str | None) -> list[Finding]:
    """Reverse `encode_findings`."""
    rows = json.loads(text or "[]")
    return [Finding(kind=kind, starts=starts, ends=ends, files=file_count) for kind, starts, ends, file_count in rows]


def check_camera(times: Sequence[int], blank: Sequence[bool], starts: int | None, ends: int | None) -> list[Finding]:
    """Check one deployment. `times` and `blank` are in file name order; `starts` and `ends` are the declared dates."""
    if not times:
        return [Finding("no_media", starts, ends)]
    file_times = np.array(times)
    is_early = file_times < (-np.inf if starts is None else starts - DAY_S)
    is_late = file_times > (np.inf if ends is None else ends + DAY_S)
    resets = _find_resets(file_times, is_early, is_late, starts)
    is_reset = np.zeros(len(times), bool)
    for indices in resets:
        is_reset[indices] = True
    is_valid = ~(is_early | is_late | is_reset)

    findings = [_describe_files("clock_reset", file_times[indices]) for indices in resets]
    outside_masks = is_early & ~is_reset, is_late & ~is_reset
    findings += [_describe_files("outside_dates", file_times[mask]) for mask in outside_masks if mask.any()]
    if not is_valid.any():
        return [*findings, Finding("no_media", starts, ends, len(times))]
    clock_gaps = _find_clock_gaps(file_times, is_valid, resets, starts, ends)
    findings += clock_gaps
    explained_starts = {gap.starts for gap in clock_gaps}
    silences = _find_silences(np.sort(file_times[is_valid]), starts, ends)
    findings += [finding for finding in silences if finding.starts not in explained_starts]
    return findings + _runaways(file_times // DAY_S, np.array(blank))


def is_reset_date(first_time: int, gap_s: int) -> bool:
    """Whether files that start at `first_time`, and end `gap_s` before the survey, come from a reset clock."""
    return _is_factory_date(first_time) and gap_s > _YEAR_S


def _is_factory_date(seconds: int) -> bool:
    return to_datetime(seconds).timetuple().tm_yday <= 2


def _describe_files(kind: FindingKind, times: Ints) -> Finding:
    return Finding(kind, int(times.min()), int(times.max()), len(times))


def _find_resets(times: Ints, is_early: np.ndarray, is_late: np.ndarray, starts: int | None) -> list[Ints]:
    """Return the indices of each cluster of files whose clock was wrong, as opposed to files of another season."""
    order = np.argsort(times, kind="stable")
    clusters = np.split(order, np.flatnonzero(np.diff(times[order]) > _CLOCK_JUMP_S) + 1)
    resets = []
    for indices, next_indices in zip(clusters, [*clusters[1:], None], strict=True):
        first_time, last_time = int(times[indices[0]]), int(times[indices[-1]])
        if starts is not None and not (is_early[indices].all() or is_late[indices].all()):
            continue
        next_time = starts if starts is not None else None if next_indices is None else int(times[next_indices[0]])
        gap_s = 0 if next_time is None else next_time - last_time
        # File numbers keep rising when the clock falls back.
        first_index = int(indices.min())
        is_backward_jump = first_index > 0 and times[first_index - 1] > last_time
        evidence_count = int(is_backward_jump) + _is_factory_date(first_time) + (gap_s > _YEAR_S)
        is_in_future = first_time > time.time() + _YEAR_S and (len(clusters) > 1 or starts is not None)
        if is_in_future or evidence_count >= 2 or (is_backward_jump and starts is not None and gap_s > _CLOCK_JUMP_S):
            resets.append(indices)
    return resets


def _find_clock_gaps(
    times: Ints, is_valid: np.ndarray, resets: list[Ints], starts: int | None, ends: int | None
) -> list[Finding]:
    """Return the periods that resets may have covered, and those by which they stretch an undeclared span."""
    if not resets:
        return []
    valid_times = np.sort(times[is_valid])
    first_time, last_time = int(valid_times[0]), int(valid_times[-1])
    gaps = {(int(times.min()) - 1, first_time)} if starts is None and times.min() < first_time else set()
    if ends is None and times.max() > last_time:
        gaps.add((last_time, int(times.max()) + 1))
    leading_gap = first_time if starts is None else starts, first_time
    trailing_gap = last_time, last_time if ends is None else ends
    for indices in resets:
        preceding_times = times[: indices.min()][is_valid[: indices.min()]]
        if not len(preceding_times):
            gaps.add(max(leading_gap, trailing_gap, key=lambda gap: gap[1] - gap[0]))
        elif len(later_times := valid_times[valid_times > preceding_times[-1]]):
            gaps.add((int(preceding_times[-1]), int(later_times[0])))
        else:
            gaps.add(trailing_gap)
    return [Finding("clock_gap", start, end) for start, end in sorted(gaps) if end > start]


def _find_silences(times: Ints, starts: int | None, ends: int | None) -> list[Finding]:
    """Return the outages, then the warnings, among the gaps after the sorted `times`."""
    gap_ends = np.append(times[1:], times[-1] if ends is None else ends)
    gaps = gap_ends - times
    visit_gaps = gaps[:-1][gaps[:-1] > 3600]
    mean_gap = float(np.median(visit_gaps)) / np.log(2) if len(visit_gaps) else 0.0
    days = times // DAY_S
    active_days = np.unique(days)
    active_counts = np.searchsorted(active_days, days, "right") - np.searchsorted(active_days, days - _OUTAGE_DAYS + 1)
    is_outage = (gaps > _OUTAGE_DAYS * DAY_S) & (active_counts >= _MIN_ACTIVE_DAYS)
    if starts is None or ends is None:
        is_outage[:-1] |= gaps[:-1] > _MAX_UNDECLARED_GAP_S
    is_silent = (gaps > max(_SILENT_DAYS * DAY_S, _SILENT_GAPS * mean_gap)) & ~is_outage
    outages = [Finding("outage", int(times[index]), int(gap_ends[index])) for index in np.flatnonzero(is_outage)]
    return outages + [
        Finding("stopped" if index == len(times) - 1 else "silent", int(times[index]), int(gap_ends[index]))
        for index in np.flatnonzero(is_silent)[-_MOST_OF_A_KIND:]
    ]


def _runaways(days: np.ndarray, blank: np.ndarray) -> list[Finding]:
    dates, day_index, counts = np.unique(days, return_inverse=True, return_counts=True)
    usual = np.median(counts) if len(counts) > 2 else 0
    busy = counts >= max(_RUNAWAY_FILES, _RUNAWAY_FACTOR * usual)
    empty = np.bincount(day_index, blank) >= _RUNAWAY_BLANK_SHARE * counts
    return [
        Finding("runaway", int(dates[index] * DAY_S), int((dates[index] + 1) * DAY_S - 1), int(counts[index]))
        for index in np.flatnonzero(busy & empty)[:_MOST_OF_A_KIND]
    ]
