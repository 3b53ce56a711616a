"""When each camera was working: its declared dates, less what its health findings contradict."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from spoorkit.core.clock import DAY_S
from spoorkit.project.gate import Deployment, Gate
from spoorkit.project.health import Finding, is_reset_date
from spoorkit.project.intervals import Intervals
from spoorkit.project.omissions import OmissionCode

Span = tuple[int, int]


@dataclass(frozen=True)
class Operation:
    """When the cameras were working, whatever the state of classification."""

    dated: Intervals
    misdated: Intervals
    excluded: dict[OmissionCode, Intervals]


def get_operation(gate: Gate) -> Operation:
    return gate.snapshot.cache.get_result("operation", lambda: _find_operation(gate))


def _find_operation(gate: Gate) -> Operation:
    # A package lists all of a deployment's files, so there an empty deployment is a camera that never triggered.
    packaged_ids = {row.id for row in gate.snapshot.deployments if '"deploymentStart"' in (row.extra or "")}
    handover_times = _find_handovers(gate.deployments[key] for key in gate.deployments.keys() - packaged_ids)
    declared_by_site = defaultdict[int, list[Span]](list)
    for deployment in gate.deployments.values():
        if deployment.starts is not None and deployment.ends is not None and deployment.first_capture is not None:
            declared_by_site[deployment.site_id].append((deployment.starts, deployment.ends))
    site_findings = _find_unassigned_resets(list(gate.deployments.values()), declared_by_site)
    dated, misdated = [], []
    excluded: dict[OmissionCode, list[tuple[int, int, int]]] = {"no_media": [], "outage": [], "clock_reset": []}
    for deployment in gate.deployments.values():
        span = _get_span(deployment, handover_times.get(deployment.id))
        spans = [span] if span else []
        for finding in site_findings.get(deployment.id, deployment.findings):
            if finding.kind == "no_media":
                is_confirmed = deployment.working_until is not None or deployment.id in packaged_ids
                if finding.files or not is_confirmed:
                    excluded["no_media"] += [(deployment.id, *span) for span in spans]
                    spans = []
            elif finding.starts is None or finding.ends is None:
                continue
            elif finding.kind == "clock_reset":
                misdated.append((deployment.id, finding.starts, finding.ends))
            elif finding.kind == "clock_gap" or (finding.kind == "outage" and deployment.working_until is None):
                spans, removed = _subtract_gap(spans, finding.starts, finding.ends)
                # Without declared dates, a clock gap is an artefact and was never survey time.
                if finding.kind == "outage" or None not in (deployment.starts, deployment.ends):
                    code: OmissionCode = "outage" if finding.kind == "outage" else "clock_reset"
                    excluded[code] += [(deployment.id, *span) for span in removed]
        if deployment.starts is None and deployment.ends is None:
            # Files that fall between a site's declared deployments must not count those days again.
            for other in declared_by_site[deployment.site_id]:
                spans, _ = _subtract_gap(spans, *other)
        declared_bounds = {(deployment.starts,) * 2, (deployment.ends,) * 2}
        dated += [(deployment.id, *span) for span in spans if span not in declared_bounds or len(spans) == 1]
    excluded_intervals = {code: Intervals.from_rows(rows) for code, rows in excluded.items()}
    return Operation(Intervals.from_rows(dated), Intervals.from_rows(misdated), excluded_intervals)


def _find_unassigned_resets(
    deployments: list[Deployment], declared_by_site: dict[int, list[Span]]
) -> dict[int, list[Finding]]:
    """Return the findings, by deployment id, for the sites that have an undeclared deployment of reset files.

    Those files could be from any of the site's declared deployments, so none of these holds past its last file.
    """
    findings: dict[int, list[Finding]] = {}
    site_ids = set()
    for deployment in deployments:
        first, last = deployment.first_capture, deployment.last_capture
        declared = declared_by_site.get(deployment.site_id)
        if deployment.starts is not None or not declared or first is None or last is None:
            continue
        if is_reset_date(first, min(declared)[0] - last):
            findings[deployment.id] = [Finding("clock_reset", first, last), Finding("clock_gap", first - 1, last + 1)]
            site_ids.add(deployment.site_id)
    for deployment in deployments:
        if deployment.site_id in site_ids and deployment.id not in findings:
            findings[deployment.id] = [
                *deployment.findings,
                Finding("clock_gap", deployment.last_capture, deployment.ends),
            ]
    return findings


def _get_span(deployment: Deployment, handover_time: int | None) -> Span | None:
    start = deployment.first_capture if deployment.starts is None else deployment.starts
    declared_end = min((end for end in (deployment.ends, deployment.working_until) if end is not None), default=None)
    # An end in the future is a plan: the cards cover only the time up to their last file.
    is_open = declared_end is None or declared_end > time.time() + 2 * DAY_S
    last_time = deployment.last_capture if is_open else handover_time
    ends = [end for end in (last_time, declared_end) if end is not None]
    if start is None or (is_open and last_time is None) or min(ends) < start:
        return None
    return start, min(ends)


def _find_handovers(deployments: Iterable[Deployment]) -> dict[int, int]:
    """Return the start of the site's next deployment, for those that end on that date.

    An end date includes its whole day, which would otherwise be counted twice.
    """
    spans_by_site = defaultdict(list)
    for deployment in deployments:
        if deployment.starts is not None:
            spans_by_site[deployment.site_id].append((deployment.starts, deployment.id, deployment.ends))
    return {
        deployment_id: next_start - 1
        for spans in spans_by_site.values()
        for (start, deployment_id, end), (next_start, _, _) in pairwise(sorted(spans))
        if end is not None and start < next_start <= end and end == next_start // DAY_S * DAY_S + DAY_S - 1
    }


def _subtract_gap(spans: list[Span], gap_start: int, gap_end: int) -> tuple[list[Span], list[Span]]:
    """Return the parts of `spans` outside the gap, and those inside it."""
    kept, removed = [], []
    for start, end in spans:
        if end <= gap_start or start >= gap_end:
            kept.append((start, end))
            continue
        removed.append((max(start, gap_start), min(end, gap_end)))
        kept += [(first, last) for first, last in ((start, gap_start), (gap_end, end)) if first <= last]
    return kept, removed
