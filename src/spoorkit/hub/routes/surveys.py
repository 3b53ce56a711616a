"""Aerial surveys as layers of the map, and the checking of their finds."""

from typing import Annotated, cast

from fastapi import APIRouter, Header, HTTPException, Query, Response
from pydantic import BaseModel, Field

from spoorkit.hub.context import Admin, Reviewer, TheHub, UsersGate
from spoorkit.hub.idempotency import IdempotentRoute
from spoorkit.hub.routes.parameters import Id
from spoorkit.project import survey_reviews, surveys
from spoorkit.project.surveys import FieldTotal, SurveyFind, SurveySummary
from spoorkit.project.versions import Version

router = APIRouter(prefix="/api", route_class=IdempotentRoute)
_BOUNDS_PATTERN = "^" + ",".join([r"-?[0-9]{1,9}(\.[0-9]+)?(e-[0-9]+)?"] * 4) + "$"


class SurveyRemovalRequest(BaseModel):
    version: Version


class FindRejectionRequest(BaseModel):
    version: Version
    rejected: bool


class _Position(BaseModel):
    latitude: float = Field(ge=-90, le=90)
    longitude: float = Field(ge=-360, le=360)  # a map that crosses the antimeridian goes on past 180


class FindMoveRequest(_Position):
    version: Version


class NewFindRequest(_Position):
    label: str = Field(max_length=200)
    last_find_id: int = Field(ge=0, lt=2**31)
    """The survey's, as the user saw it."""


@router.get("/surveys")
def list_surveys(hub: TheHub, gate: UsersGate) -> list[SurveySummary]:
    with hub.project.read() as db:
        return surveys.list_surveys(db, gate)


@router.get("/surveys/{survey}/finds")
def list_finds(
    hub: TheHub,
    gate: UsersGate,
    survey: Id,
    map_bounds: Annotated[str | None, Header(pattern=_BOUNDS_PATTERN)] = None,
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    limit: Annotated[int, Query(ge=1, le=5000)] = 60,
) -> list[SurveyFind]:
    """`map_bounds` is `west,south,east,north`. It is a header because a reverse proxy logs URLs."""
    bounds = cast("surveys.Bounds", tuple(map(float, map_bounds.split(",")))) if map_bounds else None
    with hub.project.read() as db:
        return surveys.list_finds(db, gate, survey, bounds, offset, limit)


@router.get("/surveys/{survey}/fields")
def list_field_totals(hub: TheHub, gate: UsersGate, survey: Id) -> list[FieldTotal]:
    with hub.project.read() as db:
        return surveys.list_field_totals(db, gate, survey)


@router.get("/surveys/{survey}/picture")
def get_survey_picture(hub: TheHub, gate: UsersGate, survey: Id) -> Response:
    with hub.project.read() as db:
        return Response(_require(surveys.get_picture(db, gate, survey)), media_type="image/webp")


@router.get("/surveys/{survey}/shapes")
def get_survey_shapes(hub: TheHub, gate: UsersGate, survey: Id) -> Response:
    with hub.project.read() as db:
        return Response(_require(surveys.get_shapes(db, gate, survey)), media_type="application/geo+json")


@router.get("/finds/{find}")
def get_find(hub: TheHub, gate: UsersGate, find: Id) -> SurveyFind:
    with hub.project.read() as db:
        return _require(surveys.get_find(db, gate, find))


@router.get("/finds/{find}/crop")
def get_find_crop(hub: TheHub, gate: UsersGate, find: Id) -> Response:
    with hub.project.read() as db:
        return Response(_require(surveys.get_crop(db, gate, find)), media_type="image/jpeg")


@router.put("/reviews/finds/{find}")
def reject_find(hub: TheHub, gate: UsersGate, user: Reviewer, find: Id, form: FindRejectionRequest) -> None:
    with hub.project.write() as write:
        survey_reviews.set_rejected(write, gate, user.name, find, form.version, form.rejected)


@router.put("/reviews/finds/{find}/position")
def move_find(hub: TheHub, gate: UsersGate, user: Reviewer, find: Id, form: FindMoveRequest) -> None:
    with hub.project.write() as write:
        survey_reviews.move_find(write, gate, user.name, find, form.version, form.latitude, form.longitude)


@router.post("/reviews/surveys/{survey}/finds")
def add_find(hub: TheHub, gate: UsersGate, user: Reviewer, survey: Id, form: NewFindRequest) -> None:
    with hub.project.write() as write:
        survey_reviews.add_find(
            write, gate, user.name, survey, form.label, form.latitude, form.longitude, form.last_find_id
        )


@router.delete("/whole-surveys/{survey}")
def remove_survey(hub: TheHub, gate: UsersGate, user: Admin, survey: Id, form: SurveyRemovalRequest) -> None:
    with hub.project.write() as write:
        surveys.remove_survey(write, gate, user.name, survey, form.version)


def _require[T](content: T | None) -> T:
    if content is None:
        raise HTTPException(404, "There is no such survey or find, or it needs exact locations.")
    return content
