"""Read a Camtrap DP package into a project, keeping every cell."""

from bisect import bisect_right
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from sqlalchemy import exists

from spoorkit.cameratrap.events import group_events
from spoorkit.core.clock import offset_of, to_seconds
from spoorkit.core.observations import Capture
from spoorkit.core.options import EVENT_GAP_S
from spoorkit.core.problems import ProblemLog
from spoorkit.core.stored_keys import make_stored_key
from spoorkit.formats.camtrap_dp import DERIVED_TAG, inside, leftovers, read_descriptor, read_rows
from spoorkit.formats.camtrap_sites import DeploymentLocation, assign_site_names
from spoorkit.formats.table import Row
from spoorkit.project.camtrap_values import RowConverter
from spoorkit.project.deployments import deployment_id, settle
from spoorkit.project.imports import discard_if_unchanged, record_added_deployments, start_import
from spoorkit.project.ingest import Added, NewEvent, NewMedia, add_events, name_in_site
from spoorkit.project.schema import deployments, events, media
from spoorkit.project.sites import Position, rename_conflicting_sites
from spoorkit.project.store import Project, read_settings


@dataclass
class _Deployment:
    key: str
    site: str
    values: dict[str, Any]
    media: dict[str, NewMedia] = field(default_factory=dict)
    events: dict[str, NewEvent] = field(default_factory=dict)
    placed: set[str] = field(default_factory=set)
    """The media that an observation has put in an event."""
    time_lapse: set[str] = field(default_factory=set)

    @property
    def position(self) -> Position | None:
        return None if self.values["latitude"] is None else (self.values["latitude"], self.values["longitude"])

    def event(self, name: str) -> NewEvent:
        return self.events.setdefault(name, NewEvent([], key=f"{self.key}:event:{name}"))


def import_camtrap_dp(
    project: Project,
    folder: Path,
    identify: Callable[[NewMedia], object],
    by: str,
    problems: ProblemLog | None = None,
    source: Path | None = None,
) -> Added:
    """Import the package in one transaction.

    `identify` is called for each file that the package holds itself. `problems` receives the values that were not used.
    `source` is the path for the import record, if `folder` is only an unpacked copy.
    """
    package = read_descriptor(folder)
    converter = RowConverter(package, problems or ProblemLog())
    found = _read_deployments(folder, package, converter)
    for row in read_rows(folder, package, "media"):
        if (owner := _find_deployment(row, found, converter)) and _has_unique_id(
            row, "mediaID", owner.media, converter
        ):
            local_path = inside(folder, row["filePath"])
            capture = Capture(0, 0, converter.parse_time(row, "timestamp"))
            name = row["fileName"] or row["filePath"].rsplit("/", 1)[-1] or row["mediaID"]
            extra = leftovers(row, ("deploymentID", "timestamp"))
            file = NewMedia(name_in_site(owner.site, name), name, str(local_path or ""), capture, extra=extra)
            owner.media[row["mediaID"]] = file
            if row["captureMethod"].lower() == "timelapse":
                owner.time_lapse.add(row["mediaID"])
            if local_path:
                identify(file)
    for row in read_rows(folder, package, "observations"):
        if row["observationTags"] != DERIVED_TAG and (owner := _find_deployment(row, found, converter)):
            _add_observation(row, owner, converter)

    added = Added()
    with project.write() as write:
        first_id, import_id = write.next_id(media), start_import(write, "package", source or folder, by)
        first_deployment_id = write.next_id(deployments)
        site_names = rename_conflicting_sites(write, [(one.key, one.site, one.position) for one in found.values()])
        ids = [
            deployment_id(write, one.key, site_names.get(one.site, one.site), **one.values) for one in found.values()
        ]
        for number, one in zip(ids, found.values(), strict=True):
            added += add_events(write, number, _events(one), first_id, import_id)
        settle(write, ids)
        # A deployment whose files the project has under another name would count the same days twice.
        doubles = [number for number, one in zip(ids, found.values(), strict=True) if one.media]
        unused = ~exists().where(events.c.deployment_id == deployments.c.id)
        write.db.execute(deployments.delete().where(deployments.c.id.in_(doubles), unused))
        record_added_deployments(write, import_id, first_deployment_id)
        discard_if_unchanged(write, import_id)
        settings = read_settings(write.db)
        if not settings.package:
            write.save_settings(settings.model_copy(update={"package": package}))
        write.log(by, "import", f"Camtrap DP: {added.media} media, {added.observations} observations")
    return added


def _has_unique_id(row: Row, column: str, known_ids: Container[str], converter: RowConverter) -> bool:
    if not (is_unique := bool(row[column]) and row[column] not in known_ids):
        converter.report(f"Rows whose {column} is empty or repeated, left out", row, column)
    return is_unique


def _find_deployment(row: Row, by_id: dict[str, _Deployment], converter: RowConverter) -> _Deployment | None:
    if (deployment := by_id.get(row["deploymentID"])) is None:
        converter.report("Rows whose deploymentID is not in the deployments table, left out", row, "deploymentID")
    return deployment


def _read_deployments(directory: Path, package: dict[str, Any], converter: RowConverter) -> dict[str, _Deployment]:
    """Return the deployments by ID.

    Raises:
        SpoorkitError: An ID is repeated, so its media cannot be assigned to a position.
    """
    values_by_id: dict[str, dict[str, Any]] = {}
    locations = []
    for row in read_rows(directory, package, "deployments"):
        if (row_id := row["deploymentID"]) in values_by_id:
            raise row.error(f"the deploymentID '{row_id}' is used twice.")
        if not _has_unique_id(row, "deploymentID", values_by_id, converter):
            continue
        if row["timestampIssues"].lower() in ("true", "1"):
            converter.report("Deployments marked with timestampIssues; check their times", row, "deploymentID")
        position = converter.parse_position(row)
        start, end = converter.parse_time(row, "deploymentStart"), converter.parse_time(row, "deploymentEnd")
        offset_s = offset_of(time) if (time := start or end) else None
        start_s, end_s = (_local(time, offset_s) if time else None for time in (start, end))
        if start_s is not None and end_s is not None and end_s < start_s:
            converter.report("deploymentEnd before deploymentStart, imported as empty", row, "deploymentEnd")
            end_s = None
        values_by_id[row_id] = {
            "latitude": position and position[0],
            "longitude": position and position[1],
            "utc_offset_s": offset_s,
            "starts": start_s,
            "ends": end_s,
            "extra": leftovers(row, ("latitude", "longitude")),
        }
        locations.append(DeploymentLocation(row_id, row["locationID"], row["locationName"], position, start_s, end_s))
    site_names = assign_site_names(locations)
    return {
        row_id: _Deployment(f"camtrap:{row_id}:{values['starts']}", site_names[row_id], values)
        for row_id, values in values_by_id.items()
    }


def _add_observation(row: Row, owner: _Deployment, converter: RowConverter) -> None:
    """Attach the row to its file or, if it is event-level, to its event, even where it also names a file."""
    start, end = converter.parse_time(row, "eventStart"), converter.parse_time(row, "eventEnd")
    observation = converter.build_observation(row)
    event_name, media_id = row["eventID"], row["mediaID"]
    file = owner.media.get(media_id)
    if file and row["observationLevel"].lower() != "event":
        file.observations.append(observation)
    elif times := [_local(time, owner.values["utc_offset_s"]) for time in (start, end) if time]:
        if media_id and not file:
            converter.report("Observations whose mediaID is not in the media table, kept without it", row, "mediaID")
            row.cells["observationLevel"] = "event"
            observation = converter.build_observation(row)._replace(box=None)
        event_name = event_name or row["eventStart"] or row["eventEnd"]
        event = owner.event(event_name)
        event.observations.append(observation)
        times += event.span or ()
        event.span = min(times), max(times)
    else:
        converter.report("Observations with neither a file nor an event time, left out", row, "observationID")
        return
    if file and event_name and media_id not in owner.placed:
        owner.placed.add(media_id)
        owner.event(event_name).media.append(file)


def _local(time: datetime, deployment_offset_s: int | None) -> int:
    """On the deployment's clock, whatever offset it is written in."""
    own = offset_of(time)
    return to_seconds(time) + (0 if own is None or deployment_offset_s is None else deployment_offset_s - own)


def _events(owner: _Deployment) -> list[NewEvent]:
    """The package's own events, and one for each burst of the other media.

    Time-lapse frames never join triggered ones, or an empty frame would be taken to show their animal.
    """
    waiting = [name for name in owner.media if name not in owner.placed]
    spanned = [event for event in owner.events.values() if event.span]
    bursts = _join(owner, [name for name in waiting if name not in owner.time_lapse], spanned)
    untriggered = [event for event in spanned if not event.media]
    bursts += _join(owner, [name for name in waiting if name in owner.time_lapse], untriggered)
    others = (NewEvent(files, key=f"{owner.key}:from:{make_stored_key(files[0].extra)}") for files in bursts)
    return [*owner.events.values(), *others]


def _join(owner: _Deployment, names: list[str], spanned: list[NewEvent]) -> list[list[NewMedia]]:
    """Put each file in the event that it falls in. Gives the rest, grouped by time."""
    spans = sorted(((event.span, event) for event in spanned if event.span), key=lambda pair: pair[0])
    starts, loose, undated = [span[0] for span, _ in spans], [], []
    for file in map(owner.media.__getitem__, names):
        if file.capture and file.capture.captured_at:
            time = _local(file.capture.captured_at, owner.values["utc_offset_s"])
            index = bisect_right(starts, time) - 1
            if index >= 0 and time <= spans[index][0][1]:
                spans[index][1].media.append(file)
            else:
                loose.append((file, file.capture.captured_at))
        else:
            undated.append([file])
    return [*group_events(loose, EVENT_GAP_S), *undated]
