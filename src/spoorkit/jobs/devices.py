"""Add, edit and remove field devices, give them models, and set up their broker and certificates."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from spoorkit.cameratrap.place import Place
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import kind_of
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.formats import mosquitto
from spoorkit.formats.device_config import Address, DeviceConfig, read_config, trusting, write_config
from spoorkit.formats.device_messages import ReleaseFile
from spoorkit.formats.envelope import Seal
from spoorkit.formats.files import read_text
from spoorkit.project import devices
from spoorkit.project.accounts import OWNER
from spoorkit.project.devices import FieldDevice
from spoorkit.project.labels import Label, LabelIds
from spoorkit.project.schema import Record
from spoorkit.project.store import Project, Write

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_MAX_AUTHORITY_BYTES = 500_000


def add_device(
    project: str | Path,
    name: str,
    *,
    hub: str,
    out: str | Path,
    site: str | None = None,
    latitude: float | None = None,
    longitude: float | None = None,
    priority: Sequence[str] = (),
    keep_blanks: bool = False,
    country: str | None = None,
    admin1: str | None = None,
    ca: str | Path | None = None,
    plain_text: bool = False,
    by: str = OWNER.name,
) -> None:
    """Write the configuration of a new device, with its credential, to `out`. The project is made if it is missing.

    `ca` is the certificate authority of `hub`, if that is neither a public one nor the project's own.
    """
    out, place = Path(out), Place.parse(country, admin1)
    Address.parse(hub, plain_text)
    position = devices.parse_position(latitude, longitude)
    authority = read_text(Path(ca), _MAX_AUTHORITY_BYTES) if ca else ""
    if ca:
        trusting(authority or "empty")
    with Project.open(project, create=True) as opened, opened.write() as write:
        device = devices.register(write, name, hub, authority, site, position, by)
        if out.exists() and not _is_config_of(out, device.key):
            raise SpoorkitError(f"{out} exists already, and may be another device's. Choose another name.")
        settings = {"priority": priority, "keep_blanks": keep_blanks, "country": place.country, "admin1": place.admin1}
        write_config(out, create_config(write, device, plain_text=plain_text, **settings))


def create_config(write: Write, device: Record, **settings: Any) -> DeviceConfig:
    """Return the configuration of a registered device, with its credential and those `settings` that are not empty."""
    keys = devices.keys_of(write)
    return DeviceConfig(
        hub=device.hub,
        device=device.key,
        secret=device.secret,
        hub_key=keys.public_key,
        authority=device.authority + keys.authority,
        **{name: value for name, value in settings.items() if value},
    )


def list_devices(project: str | Path) -> list[FieldDevice]:
    """Removed ones too."""
    with Project.open(project) as opened, opened.read() as db:
        return devices.describe_devices(db)


def edit_device(
    project: str | Path,
    name: str,
    *,
    new_name: str | None = None,
    site: str | None = None,
    latitude: float | None = None,
    longitude: float | None = None,
    correct_earlier: bool = False,
) -> int:
    """Change a device's name, or the site or position of its next captures. Arguments that are None change nothing.

    With `correct_earlier`, the old position was a mistake, and the captures filed there move to the new one.
    Return the number of captures that moved. The device's `device.toml` stays valid.
    """
    position = devices.parse_position(latitude, longitude)
    with Project.open(project) as opened, opened.write() as write:
        device = devices.find(write.db, name)
        settings = devices.DeviceSettings(
            device.name if new_name is None else new_name,
            device.site if site is None else site,
            position or devices.get_position(device),
        )
        return devices.edit_device(write, device, settings, correct_earlier, OWNER.name)


def remove_device(project: str | Path, name: str) -> None:
    """Revoke its credential, at once. What it has sent stays."""
    with Project.open(project) as opened, opened.write() as write:
        devices.revoke(write, name, OWNER.name)


def assign_model(
    project: str | Path,
    model: str | Path,
    names: Sequence[str] = (),
    *,
    by: str = OWNER.name,
    reporter: Reporter = SILENT,
) -> list[str]:
    """Have the named devices, or all, fetch a pack and its gallery as they are now. Gives their names."""
    with Project.open(project) as opened:
        with opened.read() as db:
            _chosen(db, names)
        pack_id, files = prepare_release(opened, model, reporter)
        with opened.write() as write:
            devices.assign(write, chosen := _chosen(write.db, names), pack_id, files, by)
    return [device.name for device in chosen]


def prepare_release(project: Project, model: str | Path, reporter: Reporter = SILENT) -> tuple[str, list[ReleaseFile]]:
    """Check that devices can run a pack, and copy its files and labels into the project. Return its id and files."""
    from spoorkit.jobs.examiner import Examiner
    from spoorkit.jobs.models import resolve_model
    from spoorkit.jobs.transfers import store_release
    from spoorkit.models.answers import subject_of
    from spoorkit.models.labels import PackLabels

    pack = resolve_model(model, reporter)
    Examiner(pack, Place(), SILENT).close()  # which refuses a pack of a kind that devices cannot run
    files = store_release(project, pack)
    if (labels := PackLabels(pack)).taxa:  # so that reviewers can choose among them
        with project.write() as write:
            label_ids, subject = LabelIds(write), subject_of(pack)
            for taxon in (*labels.taxonomy.taxa, *(taxon for taxon in labels.taxa if not taxon.lineage)):
                label_ids(Label.of(kind_of(taxon, subject), taxon))
    return pack.id, files


def write_broker(project: str | Path, out: str | Path, *, url: str | None = None, plain_text: bool = False) -> Path:
    """Write Mosquitto's configuration, passwords, access list and certificate. Gives the file to start it with.

    `url` is the broker's address; by default, the one that the project's devices send to.
    """
    with Project.open(project, create=True) as opened, opened.write() as write:
        keys, every = devices.keys_of(write), devices.in_service(write.db)
        used = {address for device in every if (address := Address.parse(device.hub, True)).is_broker}
        if url is None and len(used) != 1:
            raise SpoorkitError("Say what the broker's address is, with --url mqtts://host:port.")
        address = Address.parse(url, plain_text) if url else used.pop()
        if not address.is_broker:
            raise SpoorkitError("A broker's address starts with mqtts://.")
        write.log(OWNER.name, "write broker configuration", str(address))
    passwords = {device.key: Seal(device.key, device.secret).broker_password for device in every}
    tls = keys.server_certificate([address.host, *_THIS_MACHINE])
    return mosquitto.write_hub_broker(Path(out), address, keys.broker_login, passwords, tls)


def write_certificate(project: str | Path, out: str | Path, hosts: Sequence[str]) -> None:
    """Write `cert.pem` and `key.pem` for `serve`. The project's devices trust it already."""
    folder = Path(out)
    if any((folder / name).exists() for name in (mosquitto.KEY, mosquitto.CERTIFICATE)):
        raise SpoorkitError(f"{folder} has a key or certificate in it already. Choose a new or empty folder.")
    names = [Address.parse(f"https://{f'[{host}]' if host.count(':') > 1 else host}", False).host for host in hosts]
    with Project.open(project, create=True) as opened, opened.write() as write:
        keys = devices.keys_of(write)
        write.log(OWNER.name, "write certificate", ", ".join(names))
    mosquitto.write_certificate(folder, keys.server_certificate([*names, *_THIS_MACHINE]))


def _chosen(db: Connection, names: Sequence[str]) -> Sequence[Record]:
    if not (chosen := [devices.find(db, name) for name in names] or devices.in_service(db)):
        raise SpoorkitError("The project has no devices. Add one with: spoorkit devices add")
    return chosen


def _is_config_of(path: Path, device: str) -> bool:
    try:
        return read_config(path).device == device
    except SpoorkitError:
        return False
