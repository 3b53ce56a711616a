"""The register of field devices: their credentials, what each last said, and the model that each should run."""

import re
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from spoorkit.core.errors import SpoorkitError
from spoorkit.formats.cells import name_key, tidy
from spoorkit.formats.device_messages import Offer, Release, ReleaseFile, Status, clock_error
from spoorkit.formats.envelope import ID_BYTES, SECRET_BYTES
from spoorkit.formats.hub_keys import HubKeys
from spoorkit.project.schema import Record, deployments, events, media
from spoorkit.project.schema.field import captures, devices, hub_keys
from spoorkit.project.sites import same_spot
from spoorkit.project.store import Write

LOW_DISK_MB = 500
RESTORE_ID_FILE = "restore-id"
"""Holds a random id in a restored project. A device that sees a new one reports its files again."""
STANDBY = "standby"
"""A file in a restored project. A second hub on the broker would give receipts for captures that the first lacks."""


@dataclass(frozen=True)
class FieldDevice:
    """A device as the hub last heard from it. Times are seconds since 1970 UTC."""

    number: int
    name: str
    site: str
    removed: bool
    last_contact: int | None
    captures: int
    backlog: int | None
    backlog_bytes: int | None
    free_mb: int | None
    model: str
    assigned: str
    """A model that it has been told to run and has not switched to yet."""
    warnings: list[str]


class DeviceSettings(NamedTuple):
    """What the hub alone knows of a device, so that editing it needs no new `device.toml`."""

    name: str
    site: str
    position: tuple[float, float] | None


def parse_position(latitude: float | None, longitude: float | None) -> tuple[float, float] | None:
    if latitude is None and longitude is None:
        return None
    if latitude is None or longitude is None:
        raise SpoorkitError("Give both latitude and longitude, or neither.")
    if not (abs(latitude) <= 90 and abs(longitude) <= 180):
        raise SpoorkitError(
            f"A position is a latitude from -90 to 90 and a longitude from -180 to 180, got "
            f"{latitude:g}, {longitude:g}."
        )
    return latitude, longitude


def get_position(device: Record) -> tuple[float, float] | None:
    return None if device.latitude is None else (device.latitude, device.longitude)


def read_keys(db: Connection) -> HubKeys | None:
    secret = db.scalar(select(hub_keys.c.secret))
    return HubKeys(secret) if secret else None


def keys_of(write: Write) -> HubKeys:
    """They are made when first needed."""
    if (keys := read_keys(write.db)) is None:
        write.insert(hub_keys, secret=(keys := HubKeys(secrets.token_hex(SECRET_BYTES))).secret)
    return keys


def register(
    write: Write, name: str, hub: str, authority: str, site: str | None, position: tuple[float, float] | None, by: str
) -> Record:
    """A removed device of that name comes back with a new secret and its old id, so its outbox still delivers."""
    name, site = tidy(name), tidy(site or "")
    _check_names(name, site or name)
    values: dict[str, object] = {"secret": secrets.token_hex(SECRET_BYTES), "hub": hub, "authority": authority}
    values |= {"removed_at": None, "added_at": int(time.time()), "sequence": 0}
    values |= dict(zip(("latitude", "longitude"), position or (), strict=False))
    if known := _named(write.db, name):
        if known.removed_at is None:
            raise SpoorkitError(f"There is a device called {name} already. To replace its credential, remove it first.")
        write.db.execute(devices.update().where(devices.c.id == known.id).values(site=site or known.site, **values))
    else:
        write.insert(devices, key=secrets.token_hex(ID_BYTES), name=name, site=site or name, **values)
    write.log(by, "add device", name)
    return find(write.db, name)


def edit_device(write: Write, device: Record, settings: DeviceSettings, correct_earlier: bool, by: str) -> int:
    """Store `settings`. With `correct_earlier`, move the captures at the old position too, and return their count."""
    name, site = tidy(settings.name), tidy(settings.site)
    _check_names(name, site)
    if (namesake := _named(write.db, name)) and namesake.id != device.id:
        state = "a device" if namesake.removed_at is None else "a removed device"
        raise SpoorkitError(f"There is {state} called {namesake.name} already. Choose another name.")
    latitude, longitude = settings.position or (None, None)
    position = {"latitude": latitude, "longitude": longitude}
    counts = _count_captures_at_position(write.db, device) if correct_earlier else {}
    if counts and settings.position is None:
        raise SpoorkitError("Give the position that the earlier captures should have.")
    write.db.execute(deployments.update().where(deployments.c.id.in_(counts)).values(position))
    write.db.execute(devices.update().where(devices.c.id == device.id).values(name=name, site=site, **position))
    write.log(by, "edit device", f"{device.name}, moving {sum(counts.values())} captures" if counts else device.name)
    return sum(counts.values())


def _count_captures_at_position(db: Connection, device: Record) -> dict[int, int]:
    """Return the device's capture count in each deployment that took its position from the device's settings.

    Deployments from a field sheet, or with GPS-tagged media, have a position of their own.
    """
    has_gps = select(events.c.deployment_id).join(media).where(media.c.has_gps)
    query = (
        select(*deployments.c["id", "latitude", "longitude"], func.count().label("capture_count"))
        .select_from(captures.join(media).join(events).join(deployments))
        .where(captures.c.device_id == device.id, deployments.c.folder.is_not(None))
        .group_by(*deployments.c["id", "latitude", "longitude"])
    )
    old_position = get_position(device)
    return {
        row.id: row.capture_count
        for row in db.execute(query).all()
        if (position := get_position(row)) is None or (old_position and same_spot(position, old_position))
        if not db.scalar(select(has_gps.where(events.c.deployment_id == row.id).exists()))
    }


def _check_names(*names: str) -> None:
    if not all(re.fullmatch(r"[^\x00-\x1f]{1,100}", name) for name in names):
        raise SpoorkitError("A device's name and site are each 1 to 100 characters.")


def replace_credential(write: Write, device: Record, hub: str, by: str) -> Record:
    """Give a device a new secret and address, and return its row. Its outbox and assigned model are kept."""
    values = {"secret": secrets.token_hex(SECRET_BYTES), "hub": hub, "sequence": 0}
    write.db.execute(devices.update().where(devices.c.id == device.id).values(values))
    write.log(by, "replace device credential", device.name)
    return find(write.db, device.name)


def revoke(write: Write, name: str, by: str) -> None:
    device = find(write.db, name)
    write.db.execute(devices.update().where(devices.c.id == device.id).values(removed_at=int(time.time()), offer=None))
    write.log(by, "remove device", device.name)


def in_service(db: Connection) -> Sequence[Record]:
    return db.execute(select(devices).where(devices.c.removed_at.is_(None)).order_by(devices.c.id)).all()


def find(db: Connection, name: str) -> Record:
    device = _named(db, name)
    if device is None or device.removed_at is not None:
        raise SpoorkitError(f"There is no device called {name}.")
    return device


def assign(write: Write, chosen: Sequence[Record], model: str, files: list[ReleaseFile], by: str) -> None:
    keys = keys_of(write)
    for device in chosen:
        # By the clock, so that it still rises after an older backup is restored.
        last = release.serial if (release := release_of(device)) else 0
        serial = max(int(time.time()), last + 1, status.offered + 1 if (status := _status(device)) else 0)
        offer = keys.sign(Release(device=device.key, serial=serial, model=model, files=files))
        write.db.execute(devices.update().where(devices.c.id == device.id).values(offer=offer.model_dump_json()))
    write.log(by, "assign model", f"{model} to {', '.join(device.name for device in chosen)}")


def release_of(device: Record) -> Release | None:
    return Release.model_validate_json(Offer.model_validate_json(device.offer).release) if device.offer else None


def released_files(db: Connection) -> set[str]:
    """The SHA-256 of each file that a device may ask for."""
    return {file.sha256 for device in in_service(db) if (release := release_of(device)) for file in release.files}


def describe_devices(db: Connection) -> list[FieldDevice]:
    sent = dict(db.execute(select(captures.c.device_id, func.count()).group_by(captures.c.device_id)).all())
    described = []
    for device in db.execute(select(devices).order_by(devices.c.id)):
        status, release = _status(device), release_of(device)
        described.append(
            FieldDevice(
                device.id,
                device.name,
                device.site,
                device.removed_at is not None,
                device.last_contact,
                sent.get(device.id, 0),
                status.backlog if status else None,
                status.backlog_bytes if status else None,
                status.free_mb if status else None,
                status.model if status else "",
                release.model if release and not (status and status.release == release.serial) else "",
                _warnings(status, device.last_contact) if status else [],
            )
        )
    return described


def _warnings(status: Status, heard_at: int) -> list[str]:
    warnings = [status.problem, status.model_problem]
    if error := clock_error(status.clock, heard_at):
        warnings.append(f"Its clock is {error}.")
    if status.free_mb < LOW_DISK_MB:
        warnings.append("Its disk is nearly full.")
    return [warning for warning in warnings if warning]


def _status(device: Record) -> Status | None:
    return Status.model_validate_json(device.status) if device.status else None


def _named(db: Connection, name: str) -> Record | None:
    known = db.execute(select(devices.c.id, devices.c.name)).all()
    number = next((number for number, own in known if name_key(own) == name_key(name)), None)
    return db.execute(select(devices).where(devices.c.id == number)).first()
