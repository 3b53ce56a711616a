"""Downloads, and the metadata with which a project is published."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import FileResponse
from pydantic import Field
from pydantic_core import to_json
from starlette.background import BackgroundTask

from spoorkit.core.options import OCCASION_DAYS, ExportFormat, License, SamplingDesign
from spoorkit.hub.context import Admin, TheHub, UsersGate, Viewer
from spoorkit.hub.idempotency import IdempotentRoute
from spoorkit.jobs.exporters import ExportRequest, get_exporter
from spoorkit.jobs.exporting import write_export
from spoorkit.project.camtrap_descriptor import list_missing_settings
from spoorkit.project.gate import Access, Filter, Gate
from spoorkit.project.publication import Publication
from spoorkit.project.store import Settings, read_settings
from spoorkit.project.versions import Version, compute_version, require_version

router = APIRouter(prefix="/api", route_class=IdempotentRoute)


class ExportQuery(Filter):
    format: ExportFormat = "csv"
    exact_locations: bool = False
    include_people: bool = False
    occasion_days: int = Field(OCCASION_DAYS, ge=1, le=366)


class PublicationRequest(Publication):
    version: Version = Field(alias="version")
    title: str = Field(alias="title", min_length=1, max_length=200, pattern=r"\S")


@dataclass(frozen=True)
class ContributorResponse:
    name: str
    role: str
    email: str | None
    organization: str | None


@dataclass(frozen=True)
class PublicationResponse:
    """Every export publishes these, so none of them is secret."""

    version: str
    title: str
    description: str
    license: License | None
    contributors: list[ContributorResponse]
    sampling_design: SamplingDesign | None
    missing: list[str]


@router.get("/export")
def download_export(hub: TheHub, gate: UsersGate, user: Viewer, query: Annotated[ExportQuery, Query()]) -> Response:
    """The header X-Export-Summary holds an ExportSummary, as percent-encoded JSON."""
    access = Access(query.exact_locations, query.include_people)
    exporter = get_exporter(query.format)
    if (access.exact or exporter.needs_exact_access) > gate.access.exact or access.people > gate.access.people:
        raise HTTPException(403, "Your account may not export that.")
    request = ExportRequest(
        query.format, Gate(gate.snapshot, access), gate.access, query, query.occasion_days, user.name
    )
    with ExitStack() as until_sent:
        path = until_sent.enter_context(hub.project.scratch()) / f"spoorkit-{query.format}{exporter.suffix}"
        headers = {"X-Export-Summary": quote(to_json(write_export(hub.project, request, path)), safe=' ",:{}[]')}
        cleanup = BackgroundTask(until_sent.pop_all().close)
    return FileResponse(path, filename=path.name, headers=headers, background=cleanup)


@router.get("/publication")
def get_publication(gate: UsersGate, _: Admin) -> PublicationResponse:
    return _describe_publication(gate.snapshot.settings)


@router.put("/publication")
def save_publication(hub: TheHub, user: Admin, form: PublicationRequest) -> PublicationResponse:
    publication = Publication(**form.model_dump(exclude={"version", "title"}))
    with hub.project.write() as write:
        settings = read_settings(write.db)
        require_version(form.version, _describe_publication(settings).version, "these details")
        settings = settings.model_copy(update={"title": form.title.strip(), "publication": publication})
        write.save_settings(settings)
        write.log(user.name, "change settings", "publication details")
    return _describe_publication(settings)


def _describe_publication(settings: Settings) -> PublicationResponse:
    publication = settings.publication
    return PublicationResponse(
        version=compute_version(settings.title, publication),
        title=settings.title,
        description=publication.description,
        license=publication.license,
        contributors=[ContributorResponse(**contributor.model_dump()) for contributor in publication.contributors],
        sampling_design=publication.sampling_design,
        missing=list_missing_settings(settings),
    )
