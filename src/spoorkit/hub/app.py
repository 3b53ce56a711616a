"""The web app, put together."""

import mimetypes
from collections.abc import Collection
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from xstatic.pkg import leaflet

from spoorkit.hub.context import Hub
from spoorkit.hub.errors import ErrorResponse, add_error_handlers
from spoorkit.hub.guard import Guard
from spoorkit.hub.routes import (
    adding,
    admin,
    cameras,
    devices,
    exports,
    field,
    footprints,
    herd,
    identify,
    imports,
    individuals,
    keypoints,
    labels,
    pictures,
    reading,
    reviewing,
    signin,
    surveys,
    training,
    webhooks,
)

_HERE = Path(__file__).parent
# The Windows registry often has others, which browsers then refuse.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".html": "text/html"}


def create_app(hub: Hub, hosts: Collection[str] = (), loopback_only: bool = True) -> FastAPI:
    for suffix, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app = FastAPI(openapi_url=None, responses={"4XX": {"model": ErrorResponse}})
    app.state.hub = hub
    app.add_middleware(Guard, hub.project, hub.rates, {host.lower() for host in hosts}, loopback_only)
    for routes in (
        field,
        devices,
        webhooks,
        labels,
        signin,
        reading,
        exports,
        pictures,
        reviewing,
        individuals,
        identify,
        footprints,
        keypoints,
        herd,
        surveys,
        adding,
        training,
        cameras,
        imports,
        admin,
    ):
        app.include_router(routes.router)
    app.mount("/static", StaticFiles(directory=_HERE / "static"))
    app.mount("/leaflet", StaticFiles(directory=leaflet.BASE_DIR))

    @app.get("/")
    def index() -> FileResponse:
        return FileResponse(_HERE / "index.html")

    add_error_handlers(app)
    return app
