"""The privacy gate. Every page, query, picture and export sees the project through one of these.

Without `exact`, positions are snapped to the grid, and names, notes and other free text from the field are
withheld. Filters and sorting run on what the gate shows, so they cannot be used to probe what it hides.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import cached_property
from typing import Any, Literal, NewType

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from spoorkit.core.clock import DAY_S, to_seconds
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Kind
from spoorkit.media.discover import MEDIA_SUFFIXES
from spoorkit.project.grid import Position, public_positions, snap
from spoorkit.project.health import Finding, decode_findings
from spoorkit.project.schema import Record, Status
from spoorkit.project.snapshot import NONE, Snapshot

Mask = NDArray[np.bool_]
_MOST_CHOICES = 1_000
# The types of the sensitive fields of responses. Only this module may create them, which tools/mypy_privacy.py checks.
GatedText = NewType("GatedText", str)
"""A site's or person's name, a file name, a path or free text, as the user may see it."""
GatedCoordinate = NewType("GatedCoordinate", float)
"""A latitude or longitude, as the user may see it."""


@dataclass(frozen=True)
class Access:
    exact: bool = False
    people: bool = False


class Filter(BaseModel):
    """The selection that the table, the map, the dashboard and the exports share."""

    label: list[int] = Field([], max_length=_MOST_CHOICES)
    kind: list[str] = Field([], max_length=_MOST_CHOICES)
    site: list[int] = Field([], max_length=_MOST_CHOICES)
    status: list[Literal["unreviewed", "confirmed", "corrected", "rejected"]] = Field([], max_length=_MOST_CHOICES)
    """None given means all but rejected."""
    since: date | None = None
    until: date | None = None
    min_score: float | None = Field(None, ge=0, le=1)
    max_score: float | None = Field(None, ge=0, le=1)

    @property
    def window(self) -> tuple[int | None, int | None]:
        """Its first second, and the second after its last."""
        first, last = (to_seconds(datetime.combine(day, time())) if day else None for day in (self.since, self.until))
        return first, None if last is None else last + DAY_S

    def match_status(self, statuses: NDArray[np.int8]) -> Mask:
        bits = sum({1 << Status[name.upper()] for name in self.status}) or ~(1 << Status.REJECTED)
        mask: Mask = ((np.int8(1) << statuses) & np.int8(bits)) != 0
        return mask

    def match_score(self, scores: NDArray[np.float32], statuses: NDArray[np.int8]) -> Mask:
        """A negative score means none. A reviewed label without one passes any minimum, and no maximum."""
        mask = np.ones(len(scores), bool)
        if self.min_score is not None:
            mask &= (scores >= np.float32(self.min_score)) | ((scores < 0) & (statuses != Status.UNREVIEWED))
        if self.max_score is not None:
            mask &= (scores >= 0) & (scores <= np.float32(self.max_score))
        return mask

    def match_times(self, times: NDArray[np.int64]) -> Mask:
        """Undated records match no range of dates."""
        first, after = self.window
        mask: Mask = times >= max(NONE + 1, NONE if first is None else first)
        return mask if after is None else mask & (times < after)


@dataclass(frozen=True)
class Deployment:
    id: int
    site_id: int
    site: GatedText
    latitude: GatedCoordinate | None
    longitude: GatedCoordinate | None
    utc_offset_s: int | None
    starts: int | None
    ends: int | None
    working_until: int | None
    first_capture: int | None
    last_capture: int | None
    findings: list[Finding]


@dataclass(frozen=True)
class Gate:
    snapshot: Snapshot
    access: Access

    @property
    def grid_degrees(self) -> float | None:
        return None if self.access.exact else self.snapshot.settings.grid_degrees

    @property
    def hides_banners(self) -> bool:
        """Cameras print their name, and some their position, along the edge of the picture."""
        return not self.access.exact and self.snapshot.settings.hide_banners

    @cached_property
    def deployments(self) -> dict[int, Deployment]:
        return self.snapshot.cache.get_result(("deployments", self.access.exact), self._list_deployments)

    def _list_deployments(self) -> dict[int, Deployment]:
        rows, grid = self.snapshot.deployments, self.grid_degrees
        positions = public_positions(rows, grid) if grid else {row.id: (row.latitude, row.longitude) for row in rows}
        return {row.id: self._deployment(row, positions.get(row.id)) for row in rows}

    def _deployment(self, row: Record, position: Position | None) -> Deployment:
        latitude, longitude = (None if value is None else GatedCoordinate(value) for value in position or (None, None))
        site = GatedText(row.site if self.access.exact else f"Site {row.site_id}")
        times = row.utc_offset_s, row.starts, row.ends, row.working_until, row.first_capture, row.last_capture
        findings = decode_findings(row.health)
        return Deployment(row.id, row.site_id, site, latitude, longitude, *times, findings)

    def text(self, text: str | None) -> GatedText | None:
        """Free text from the field."""
        return GatedText(text) if self.access.exact and text is not None else None

    def filter_own_text(self, text: str | None, author: str | None, reader: str | None) -> GatedText | None:
        """Return free text that `author` typed, who can always read it."""
        return GatedText(text) if text is not None and reader and author == reader else self.text(text)

    def filter_coordinate(self, degrees: float | None) -> GatedCoordinate | None:
        """Return an exact latitude or longitude, or None without exact access."""
        return GatedCoordinate(degrees) if self.access.exact and degrees is not None else None

    def filter_position(self, latitude: float, longitude: float) -> tuple[GatedCoordinate, GatedCoordinate]:
        """Return the position, snapped to the grid without exact access."""
        if grid := self.grid_degrees:
            latitude, longitude = snap(latitude, longitude, grid)
        return GatedCoordinate(latitude), GatedCoordinate(longitude)

    def filter_name(self, name: str, noun: str, record_id: int) -> GatedText:
        """Return a name from the field or, without exact access, a substitute such as "Survey 3"."""
        return self.text(name) or GatedText(f"{noun} {record_id}")

    def disclose_account_name(self, name: str) -> GatedText:
        """Return the name of one of the project's accounts, which every user may see. Other people's go by `text`."""
        return GatedText(name)

    def require_exact_text(self, text: str) -> GatedText:
        """Return a path or name on a route that only users with exact access reach; raise for any other user."""
        if not self.access.exact:
            raise SpoorkitError("This needs an account that sees exact positions.")
        return GatedText(text)

    def extra(self, stored: str | None, allowed: Iterable[str] = ()) -> dict[str, str]:
        """An import's other cells; without exact access, only the `allowed` ones."""
        cells: dict[str, str] = json.loads(stored) if stored else {}
        return cells if self.access.exact else {name: cells[name] for name in allowed if name in cells}

    def file_name(self, media_id: int, name: str) -> GatedText:
        suffix = name[name.rfind(".") :].lower()
        return GatedText(name if self.access.exact else f"media-{media_id}{suffix if suffix in MEDIA_SUFFIXES else ''}")

    def sha256(self, sha256: str | None, has_gps: bool) -> str | None:
        """The hash of a file with GPS tags depends on its exact position."""
        return sha256 if self.access.exact or not has_gps else None

    def error(self, error: str) -> GatedText:
        return GatedText(error if self.access.exact or not error else "the file could not be read")

    def shows_event(self, has_person: bool) -> bool:
        return self.access.people or not has_person

    def by_deployment(self, values: dict[int, Any], missing: Any) -> NDArray[Any]:
        """A table to index with deployment ids."""
        table = np.full(max(self.deployments, default=0) + 1, missing)
        for deployment, value in values.items():
            table[deployment] = missing if value is None else value
        return table

    def of_kinds(self, *kinds: str) -> Mask:
        """A table to index with label ids."""
        table = np.zeros(max(self.snapshot.labels, default=0) + 1, bool)
        table[[number for number, label in self.snapshot.labels.items() if label.kind in kinds]] = True
        return table

    def deployments_in(self, wanted: Filter) -> list[Deployment]:
        return [shown for shown in self.deployments.values() if not wanted.site or shown.site_id in wanted.site]

    def match_labels(self, filters: Filter) -> Mask:
        """Return, by label id, whether `filters` names the label or its kind."""
        is_selected = self.of_kinds(*filters.kind)
        is_selected[[label_id for label_id in filters.label if label_id in self.snapshot.labels]] = True
        return is_selected

    def match_sites(self, filters: Filter) -> Mask:
        """Return, by deployment id, whether `filters` selects its site."""
        return self.by_deployment({deployment.id: True for deployment in self.deployments_in(filters)}, False)

    def select(self, filters: Filter) -> Mask:
        """Return which of the snapshot's observations are visible and match `filters`."""
        columns = self.snapshot.columns
        mask = filters.match_status(columns["status"])
        if not self.access.people:
            mask &= ~columns["has_person"]
        if filters.label or filters.kind:
            mask &= self.match_labels(filters).take(columns["label"])
        if filters.site:
            mask &= self.match_sites(filters).take(columns["deployment"])
        if filters.window != (None, None):
            mask &= filters.match_times(columns["time"])
        if filters.min_score is not None or filters.max_score is not None:
            mask &= filters.match_score(columns["score"], columns["status"])
        return mask

    def sightings(self, wanted: Filter) -> Mask:
        """The matching animals; or, where the filter names labels, whatever it names."""
        return self.select(wanted if wanted.label or wanted.kind else wanted.model_copy(update={"kind": [Kind.ANIMAL]}))
