"""Devices: their state, settings, credentials and models."""

import shutil
import time
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from spoorkit.core.clock import iso
from spoorkit.core.errors import ConflictError, SpoorkitError
from spoorkit.formats.device_config import Address, write_config
from spoorkit.formats.device_messages import Text
from spoorkit.hub.context import Admin, Hub, TheHub, UsersGate, is_admin
from spoorkit.hub.idempotency import IdempotentRoute
from spoorkit.hub.routes.parameters import Id
from spoorkit.jobs.devices import create_config, prepare_release
from spoorkit.jobs.transfers import RESERVE_BYTES
from spoorkit.jobs.webhooks import check_spelling
from spoorkit.models import store
from spoorkit.project import devices
from spoorkit.project.gate import Gate, GatedCoordinate, GatedText
from spoorkit.project.schema import Record
from spoorkit.project.schema.field import set_aside
from spoorkit.project.store import Write
from spoorkit.project.versions import Version, compute_version, require_version

router = APIRouter(prefix="/api/devices", dependencies=[is_admin], route_class=IdempotentRoute)
_MAX_SET_ASIDE_ROWS = 20
_DEVICE_TASKS = ("cameratrap", "classification", "detection", "identification")


class DeviceVersionRequest(BaseModel):
    version: Version


class DeviceSettingsRequest(BaseModel):
    name: Text
    site: Text | None = None
    latitude: float | None = Field(None, ge=-90, le=90)
    longitude: float | None = Field(None, ge=-180, le=180)


class ConfigRequest(BaseModel):
    """What goes into `device.toml`."""

    hub: str = Field(max_length=2_000)
    priority: Annotated[list[Text], Field(max_length=1_000)] = []
    keep_blanks: bool = False
    plain_text: bool = False


class NewDeviceRequest(DeviceSettingsRequest, ConfigRequest):
    pass


class EditDeviceRequest(DeviceSettingsRequest, DeviceVersionRequest):
    correct_earlier: bool = False


class CredentialRequest(ConfigRequest, DeviceVersionRequest):
    pass


class AssignedDevice(DeviceVersionRequest):
    number: int


class AssignmentRequest(BaseModel):
    model: str
    devices: list[AssignedDevice] = Field(min_length=1, max_length=10_000)


@dataclass(frozen=True)
class DeviceResponse:
    number: int
    version: str
    name: GatedText
    site: GatedText
    latitude: GatedCoordinate | None
    longitude: GatedCoordinate | None
    hub: GatedText
    silence_s: int | None
    """Since its last contact; None if it has had none."""
    capture_count: int
    backlog: int | None
    backlog_bytes: int | None
    free_mb: int | None
    model: str
    assigned: str
    warnings: list[GatedText]


@dataclass(frozen=True)
class SetAsideResponse:
    at: str | None
    device: GatedText | None
    reason: GatedText


@dataclass(frozen=True)
class DevicesResponse:
    devices: list[DeviceResponse]
    problems: list[GatedText]
    """The hub's own: its disk, and the brokers that it cannot use."""
    set_aside: list[SetAsideResponse]


@dataclass(frozen=True)
class ConfigResponse:
    config: str
    """The text of `device.toml`."""
    warnings: list[str]
    """About misspelt names among the species to send first."""


@router.get("")
def list_devices(hub: TheHub, gate: UsersGate) -> DevicesResponse:
    with hub.project.read() as db:
        states = {state.number: state for state in devices.describe_devices(db)}
        rows = devices.in_service(db)
        messages = db.execute(select(set_aside).order_by(set_aside.c.id.desc()).limit(_MAX_SET_ASIDE_ROWS)).all()
    problems = [*hub.brokers.problems(), hub.intake.problem]
    if shutil.disk_usage(hub.project.folder).free < 5 * RESERVE_BYTES:
        problems.append("The hub's disk is nearly full.")
    return DevicesResponse(
        devices=[_describe_device(gate, row, states[row.id]) for row in rows],
        problems=[gate.require_exact_text(problem) for problem in problems if problem],
        set_aside=[
            SetAsideResponse(
                at=iso(message.at, 0),
                device=gate.text(states[message.device_id].name if message.device_id else None),
                reason=gate.require_exact_text(message.reason),
            )
            for message in messages
        ],
    )


@router.post("")
def add_device(hub: TheHub, user: Admin, form: NewDeviceRequest) -> ConfigResponse:
    position = devices.parse_position(form.latitude, form.longitude)
    with hub.project.write() as write:
        device = devices.register(write, form.name, form.hub.strip(), "", form.site, position, user.name)
        return _create_config_response(hub, write, device, form)


@router.get("/models")
def list_device_models(hub: TheHub) -> list[str]:
    """Return the installed packs that a device can run, the project's own first."""
    adopted = hub.snapshots.latest().settings.model
    names = [pack.name for pack in store.installed() if pack.task in _DEVICE_TASKS]
    return sorted(names, key=lambda name: name != adopted)


@router.post("/models")
def assign_model(hub: TheHub, user: Admin, form: AssignmentRequest) -> None:
    if form.model not in list_device_models(hub):
        raise SpoorkitError("Choose one of the listed models.")
    pack_id, files = prepare_release(hub.project, form.model)
    with hub.project.write() as write:
        rows = {row.id: row for row in devices.in_service(write.db)}
        chosen = [_check_version(rows.get(device.number), device.version) for device in form.devices]
        devices.assign(write, chosen, pack_id, files, user.name)


@router.put("/{number}")
def edit_device(hub: TheHub, user: Admin, number: Id, form: EditDeviceRequest) -> int:
    """Return the number of earlier captures that moved."""
    position = devices.parse_position(form.latitude, form.longitude)
    settings = devices.DeviceSettings(form.name, form.site or form.name, position)
    with hub.project.write() as write:
        device = _require_device(write.db, number, form.version)
        return devices.edit_device(write, device, settings, form.correct_earlier, user.name)


@router.post("/{number}/credential")
def replace_credential(hub: TheHub, user: Admin, number: Id, form: CredentialRequest) -> ConfigResponse:
    with hub.project.write() as write:
        device = _require_device(write.db, number, form.version)
        device = devices.replace_credential(write, device, form.hub.strip(), user.name)
        return _create_config_response(hub, write, device, form)


@router.delete("/{number}")
def remove_device(hub: TheHub, user: Admin, number: Id, form: DeviceVersionRequest) -> None:
    with hub.project.write() as write:
        devices.revoke(write, _require_device(write.db, number, form.version).name, user.name)


def _describe_device(gate: Gate, row: Record, state: devices.FieldDevice) -> DeviceResponse:
    return DeviceResponse(
        number=state.number,
        version=_compute_device_version(row),
        name=gate.require_exact_text(state.name),
        site=gate.require_exact_text(state.site),
        latitude=gate.filter_coordinate(row.latitude),
        longitude=gate.filter_coordinate(row.longitude),
        hub=gate.require_exact_text(row.hub),
        silence_s=None if state.last_contact is None else int(time.time()) - state.last_contact,
        capture_count=state.captures,
        backlog=state.backlog,
        backlog_bytes=state.backlog_bytes,
        free_mb=state.free_mb,
        model=state.model,
        assigned=state.assigned,
        warnings=[gate.require_exact_text(warning) for warning in state.warnings],
    )


def _create_config_response(hub: Hub, write: Write, device: Record, form: ConfigRequest) -> ConfigResponse:
    Address.parse(device.hub, form.plain_text)
    settings = form.model_dump(include={"plain_text", "priority", "keep_blanks"})
    with hub.project.scratch() as directory:
        write_config(path := directory / "device.toml", create_config(write, device, **settings))
        return ConfigResponse(path.read_text("utf-8"), check_spelling(hub.project, form.priority))


def _compute_device_version(row: Record) -> str:
    """The secret is random and 256 bits long, so it cannot be guessed from the digest."""
    return compute_version(row.name, row.site, row.latitude, row.longitude, row.secret, row.offer)


def _check_version(row: Record | None, version: str) -> Record:
    if row is None:
        raise ConflictError("There is no such device: someone else has removed it.")
    require_version(version, _compute_device_version(row), f"the device {row.name}")
    return row


def _require_device(db: Connection, number: int, version: str) -> Record:
    return _check_version(next((row for row in devices.in_service(db) if row.id == number), None), version)
