"""Deployments: their positions, dates and clocks."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Self

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field, NaiveDatetime, model_validator
from sqlalchemy import select

from spoorkit.core.clock import iso, to_seconds
from spoorkit.core.errors import ConflictError, SpoorkitError
from spoorkit.core.words import format_count
from spoorkit.hub.context import Admin, TheHub, UsersGate, is_admin
from spoorkit.hub.idempotency import IdempotentRoute
from spoorkit.hub.routes.parameters import Id
from spoorkit.project import deployments, schema
from spoorkit.project.clock_corrections import (
    ClockCorrection,
    apply_correction,
    read_latest_corrections,
    undo_correction,
)
from spoorkit.project.effort import compute_effort
from spoorkit.project.gate import Filter, GatedCoordinate, GatedText
from spoorkit.project.schema import Record
from spoorkit.project.store import Write
from spoorkit.project.versions import Version, compute_version, require_version

router = APIRouter(prefix="/api/deployments", dependencies=[is_admin], route_class=IdempotentRoute)
_DATE_FIELDS = ("starts", "ends", "working_until")
_VERSIONED_COLUMNS = ("key", "site_id", "latitude", "longitude", "utc_offset_s", *_DATE_FIELDS, "clock_shift_s")
CameraTime = Annotated[NaiveDatetime, Field(ge=datetime(1971, 1, 1), le=datetime(2100, 1, 1))]


class VersionedRequest(BaseModel):
    version: Version


class DeploymentRequest(VersionedRequest):
    model_config = ConfigDict(str_strip_whitespace=True)

    site: str = Field(min_length=1, max_length=200)
    latitude: float | None = Field(None, ge=-90, le=90)
    longitude: float | None = Field(None, ge=-180, le=180)
    utc_offset_hours: float | None = Field(None, ge=-14, le=14)
    starts: CameraTime | None = None
    ends: CameraTime | None = None
    working_until: CameraTime | None = None

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("give both latitude and longitude, or neither")
        if self.starts and self.ends and self.ends < self.starts:
            raise ValueError("the end is before the start")
        return self


class ClockRequest(VersionedRequest):
    """The clock showed `shown` when it was really `actual`. Only times from `first` to `last` are moved."""

    shown: CameraTime
    actual: CameraTime
    first: CameraTime | None = None
    last: CameraTime | None = None

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.shown == self.actual:
            raise ValueError("the two times are the same, so there is nothing to correct")
        if self.first and self.last and self.last < self.first:
            raise ValueError("the range ends before it starts")
        return self


@dataclass(frozen=True)
class DeploymentResponse:
    id: int
    version: str
    site: GatedText
    latitude: GatedCoordinate | None
    longitude: GatedCoordinate | None
    utc_offset_s: int | None
    starts: str | None
    ends: str | None
    working_until: str | None
    first_capture: str | None
    last_capture: str | None
    trap_days: float
    finding_count: int
    clock_correction: ClockCorrection | None
    """The latest, which can be undone."""


@dataclass(frozen=True)
class ClockResponse:
    moved_count: int


@router.get("")
def list_deployments(hub: TheHub, gate: UsersGate) -> list[DeploymentResponse]:
    with hub.project.read() as db:
        corrections = read_latest_corrections(db)
    versions = {row.id: _compute_deployment_version(row, corrections.get(row.id)) for row in gate.snapshot.deployments}
    trap_days = compute_effort(gate, Filter()).sum_days_by_deployment(max(gate.deployments, default=0) + 1)
    return [
        DeploymentResponse(
            id=deployment.id,
            version=versions[deployment.id],
            site=deployment.site,
            latitude=deployment.latitude,
            longitude=deployment.longitude,
            utc_offset_s=deployment.utc_offset_s,
            starts=iso(deployment.starts),
            ends=iso(deployment.ends),
            working_until=iso(deployment.working_until),
            first_capture=iso(deployment.first_capture),
            last_capture=iso(deployment.last_capture),
            trap_days=float(trap_days[deployment.id]),
            finding_count=sum(finding.kind != "clock_gap" for finding in deployment.findings),
            clock_correction=corrections.get(deployment.id),
        )
        for deployment in gate.deployments.values()
    ]


@router.put("/{deployment}")
def edit_deployment(hub: TheHub, user: Admin, deployment: Id, form: DeploymentRequest) -> None:
    values: dict[str, Any] = form.model_dump(include={"site", "latitude", "longitude"})
    values |= {name: _to_optional_seconds(getattr(form, name)) for name in _DATE_FIELDS}
    values["utc_offset_s"] = None if form.utc_offset_hours is None else round(form.utc_offset_hours * 3600)
    with hub.project.write() as write:
        row = _require_deployment(write, deployment, form.version)
        start = row.first_capture if values["starts"] is None else values["starts"]
        if None not in (start, values["working_until"]) and values["working_until"] < start:
            raise SpoorkitError("“Working until” is before the start, or the first photo. Give a later time, or none.")
        if start is not None and values["ends"] is not None and values["ends"] < start:
            raise SpoorkitError("The end is before the first photo. Give a start too, or correct the clock.")
        deployments.edit_deployment(write, deployment, **values)
        write.log(user.name, "edit deployment", f"deployment {deployment}")


@router.delete("/{deployment}")
def remove_deployment(hub: TheHub, user: Admin, deployment: Id, form: VersionedRequest) -> None:
    with hub.project.write() as write:
        _require_deployment(write, deployment, form.version)
        deployments.remove_deployment(write, deployment)
        write.log(user.name, "remove deployment", f"deployment {deployment}")


@router.post("/{deployment}/clock")
def correct_clock(hub: TheHub, user: Admin, deployment: Id, form: ClockRequest) -> ClockResponse:
    shift_s = to_seconds(form.actual) - to_seconds(form.shown)
    first, last = map(_to_optional_seconds, (form.first, form.last))
    with hub.project.write() as write:
        _require_deployment(write, deployment, form.version)
        moved_count = apply_correction(write, deployment, shift_s, first, last)
        write.log(
            user.name, "correct clock", f"deployment {deployment}: {format_count(moved_count, 'file')} by {shift_s:+} s"
        )
    return ClockResponse(moved_count)


@router.post("/{deployment}/clock/undo")
def undo_clock_correction(hub: TheHub, user: Admin, deployment: Id, form: VersionedRequest) -> ClockResponse:
    with hub.project.write() as write:
        _require_deployment(write, deployment, form.version)
        if (correction := read_latest_corrections(write.db).get(deployment)) is None:
            raise SpoorkitError("This deployment has no clock correction to undo.")
        moved_count = undo_correction(write, correction.id)
        write.log(user.name, "undo clock correction", f"deployment {deployment}: {format_count(moved_count, 'file')}")
    return ClockResponse(moved_count)


def _compute_deployment_version(row: Record, correction: ClockCorrection | None) -> str:
    return compute_version(correction, *(getattr(row, name) for name in _VERSIONED_COLUMNS))


def _require_deployment(write: Write, deployment_id: int, version: str) -> Record:
    """Return the deployment's row, or raise ConflictError if it is no longer what the user saw."""
    row = write.db.execute(select(schema.deployments).where(schema.deployments.c.id == deployment_id)).first()
    if row is None:
        raise ConflictError("There is no such deployment: someone else has removed it.")
    correction = read_latest_corrections(write.db).get(deployment_id)
    require_version(version, _compute_deployment_version(row, correction), "this deployment")
    return row


def _to_optional_seconds(time: datetime | None) -> int | None:
    return to_seconds(time) if time else None
