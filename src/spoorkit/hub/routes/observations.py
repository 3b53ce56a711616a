"""The project's summary, observations and events, as each signed-in user's gate shows them."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from fastapi import APIRouter, HTTPException, Query
from pydantic import Field

from spoorkit.core.observations import Kind
from spoorkit.hub.context import TheHub, UsersGate, Viewer
from spoorkit.hub.idempotency import IdempotentRoute
from spoorkit.hub.routes.admin import UserResponse, describe_user
from spoorkit.hub.routes.parameters import Id, Paged
from spoorkit.project import rows
from spoorkit.project.basemaps import list_basemaps
from spoorkit.project.gate import Filter, GatedText
from spoorkit.project.rows import ObservationResponse
from spoorkit.project.schema.aerial import surveys
from spoorkit.project.schema.herd import walks

router = APIRouter(route_class=IdempotentRoute)


class TableQuery(Paged):
    sort: rows.Sort = "time"
    descending: bool = False
    limit: int = Field(60, ge=1, le=500)


@dataclass(frozen=True)
class SiteOption:
    id: int
    name: GatedText


@dataclass(frozen=True)
class LabelOption:
    id: int
    kind: str
    name: str
    scientific_name: str
    used: int
    """How many of the observations that the user can see have it."""


@dataclass(frozen=True)
class BasemapOption:
    id: int
    name: GatedText
    max_zoom: int | None


@dataclass(frozen=True)
class ProjectResponse:
    title: str
    user: UserResponse
    has_walks: bool
    has_surveys: bool
    grid: float
    exact: bool
    model: str | None
    sites: list[SiteOption]
    labels: list[LabelOption]
    basemaps: list[BasemapOption]


@dataclass(frozen=True)
class ObservationPageResponse:
    total: int
    rows: list[ObservationResponse]


@router.get("/project")
def get_project(hub: TheHub, gate: UsersGate, user: Viewer) -> ProjectResponse:
    """Who the user is, and the choices for the filters."""
    labels, settings = gate.snapshot.labels, gate.snapshot.settings
    use_counts = np.bincount(
        gate.snapshot.columns["label"][gate.select(Filter())], minlength=max(labels, default=0) + 1
    )
    sites = {deployment.site_id: deployment.site for deployment in gate.deployments.values()}
    basemaps = list_basemaps(hub.project.folder) if gate.access.exact else []  # a small one shows the survey's area
    return ProjectResponse(
        title=settings.title,
        user=describe_user(gate, user),
        has_walks=hub.project.has_any(walks),
        has_surveys=hub.project.has_any(surveys),
        grid=settings.grid_degrees,
        exact=gate.access.exact,
        model=settings.model,
        sites=[SiteOption(site_id, name) for site_id, name in sites.items()],
        labels=[
            LabelOption(label_id, label.kind, label.name, label.scientific_name, int(use_counts[label_id]))
            for label_id, label in labels.items()
            if use_counts[label_id] or (user.has_role("reviewer") and label.kind not in (Kind.UNKNOWN, Kind.ERROR))
        ],
        basemaps=[
            BasemapOption(basemap["id"], gate.require_exact_text(basemap["name"]), basemap["max_zoom"])
            for basemap in basemaps
        ],
    )


@router.get("/observations")
def list_observations(
    hub: TheHub, gate: UsersGate, user: Viewer, query: Annotated[TableQuery, Query()]
) -> ObservationPageResponse:
    ids, total = rows.page(gate, query, query.sort, query.descending, query.offset, query.limit)
    with hub.project.read() as db:
        observations = [rows.describe_observation(gate, row, user.name) for row in rows.fetch(db, gate, ids)]
    return ObservationPageResponse(total, observations)


@router.get("/events/{event_id}")
def get_event(hub: TheHub, gate: UsersGate, user: Viewer, event_id: Id) -> rows.EventResponse:
    with hub.project.read() as db:
        event = rows.event_detail(db, gate, event_id, user.name)
    if event is None:
        raise HTTPException(404, "There is no such event.")
    return event
