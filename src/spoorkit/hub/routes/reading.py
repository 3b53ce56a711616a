"""What every signed-in user may read, each through their own gate."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Response
from pydantic import BaseModel, Field

from spoorkit.core.clock import DAY_S
from spoorkit.hub.context import TheHub, UsersGate, Viewer
from spoorkit.hub.idempotency import IdempotentRoute
from spoorkit.hub.routes import observations
from spoorkit.hub.routes.parameters import Id
from spoorkit.project import basemaps, counts, dashboard
from spoorkit.project.gate import Filter

router = APIRouter(prefix="/api", route_class=IdempotentRoute)
router.include_router(observations.router)


class DashboardQuery(Filter):
    interval_min: int = Field(30, ge=0, le=30 * DAY_S // 60)


@router.get("/map")
def site_map(gate: UsersGate, wanted: Annotated[Filter, Query()]) -> counts.SiteMap:
    return counts.get_site_map(gate, wanted)


class TileHeaders(BaseModel):
    """Headers, because a reverse proxy logs URLs, and a tile's coordinates are a position."""

    tile_zoom: int = Field(0, ge=0, le=30)
    tile_column: int = Field(0, ge=0, lt=2**30)
    tile_row: int = Field(0, ge=0, lt=2**30)


@router.get("/tiles/{basemap}")
def get_tile(hub: TheHub, user: Viewer, basemap: Id, headers: Annotated[TileHeaders, Header()]) -> Response:
    coordinates = headers.tile_zoom, headers.tile_column, headers.tile_row
    tile = basemaps.read_tile(hub.project.folder, basemap, *coordinates) if user.access.exact else None
    return Response(tile[0], media_type=tile[1]) if tile else Response(status_code=404)


@router.get("/dashboard")
def figures(gate: UsersGate, query: Annotated[DashboardQuery, Query()]) -> dashboard.Dashboard:
    return dashboard.get_dashboard(gate, query, query.interval_min * 60)
