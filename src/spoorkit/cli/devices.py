"""`spoorkit devices` and `spoorkit webhooks`: the hub's side of field devices."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

import spoorkit
from spoorkit.cli.field import KEEP_BLANKS_HELP, Admin1, Country, Priority
from spoorkit.cli.users import ProjectOption
from spoorkit.core.clock import iso
from spoorkit.formats.webhook_bodies import BodyFormat

app = Typer(no_args_is_help=True, help="Manage field devices and their models.")
webhooks = Typer(no_args_is_help=True, help="Be told of a species, a person or a silent device.")
DeviceName = Annotated[str, Argument(metavar="NAME", help="The device's name.")]
WebhookNumber = Annotated[int, Argument(min=1, max=2**31 - 1, metavar="NUMBER", help="As `webhooks list` shows it.")]
PlainText = Annotated[bool, Option("--plain-text", help="Allow an address with no TLS, on a network that you trust.")]


@app.command()
def add(
    name: DeviceName,
    project: ProjectOption,
    hub: Annotated[str, Option(metavar="URL", help="Where it sends: the hub's https://, or a broker's mqtts://.")],
    out: Annotated[Path, Option(metavar="FILE", help="Its configuration, to copy to it.")] = Path("device.toml"),
    site: Annotated[str | None, Option(metavar="NAME", help="Its site, if not its own name.")] = None,
    latitude: Annotated[float | None, Option(metavar="DEGREES", help="For files with no GPS tags.")] = None,
    longitude: Annotated[float | None, Option(metavar="DEGREES", help="With --latitude. West is negative.")] = None,
    priority: Priority = None,
    keep_blanks: Annotated[bool, Option("--keep-blanks", help=KEEP_BLANKS_HELP)] = False,
    country: Country = None,
    admin1: Admin1 = None,
    ca: Annotated[
        Path | None, Option(metavar="FILE", help="A private authority that signed URL's certificate.")
    ] = None,
    plain_text: PlainText = False,
) -> None:
    """Add a device, and write its configuration and credential."""
    spoorkit.add_device(
        project,
        name,
        hub=hub,
        out=out,
        site=site,
        latitude=latitude,
        longitude=longitude,
        priority=priority or (),
        keep_blanks=keep_blanks,
        country=country,
        admin1=admin1,
        ca=ca,
        plain_text=plain_text,
    )
    echo(f"Wrote {out}; keep it secret. Copy it to the device, and there run:", err=True)
    echo(f'  spoorkit field watch FOLDER --config "{out.name}" --model PACK', err=True)


@app.command("list")
def list_devices(project: ProjectOption) -> None:
    """List the devices in service, with what each last said."""
    for one in spoorkit.list_devices(project):
        if one.removed:
            continue
        facts = [
            f"heard {iso(one.last_contact, 0)}" if one.last_contact else "never heard",
            f"{one.captures:,} captures",
        ]
        if one.last_contact:
            facts += [f"{one.backlog:,} waiting", f"{one.free_mb:,} MB free", one.model or "no model"]
        echo("\t".join([one.name, *facts, *([f"assigned {one.assigned}"] if one.assigned else []), *one.warnings]))


@app.command("edit")
def edit_device(
    name: DeviceName,
    project: ProjectOption,
    new_name: Annotated[str | None, Option(metavar="NAME", help="Its new name.")] = None,
    site: Annotated[str | None, Option(metavar="NAME", help="The site of its next captures.")] = None,
    latitude: Annotated[float | None, Option(metavar="DEGREES", help="For files with no GPS tags.")] = None,
    longitude: Annotated[float | None, Option(metavar="DEGREES", help="With --latitude. West is negative.")] = None,
    correct_earlier: Annotated[
        bool, Option("--correct-earlier", help="The old position was wrong: move the captures filed there too.")
    ] = False,
) -> None:
    """Change a device's name, site or position. Its device.toml stays valid."""
    moved_count = spoorkit.edit_device(
        project,
        name,
        new_name=new_name,
        site=site,
        latitude=latitude,
        longitude=longitude,
        correct_earlier=correct_earlier,
    )
    echo(f"Saved {new_name or name}. Earlier captures moved: {moved_count:,}.", err=True)


@app.command()
def remove(name: DeviceName, project: ProjectOption) -> None:
    """Revoke a device's credential. Its captures stay."""
    spoorkit.remove_device(project, name)
    echo(f"Removed {name}. The hub takes nothing more from it.", err=True)


@app.command()
def assign(
    model: Annotated[str, Argument(metavar="PACK", help="An installed name, or a pack's folder or file.")],
    project: ProjectOption,
    names: Annotated[list[str] | None, Argument(metavar="NAME", help="By default, every device.")] = None,
) -> None:
    """Send a pack and its gallery to devices. It goes over their own link."""
    from spoorkit.cli.console import ConsoleReporter

    chosen = spoorkit.assign_model(project, model, names or (), reporter=ConsoleReporter())
    echo(f"Assigned to {', '.join(chosen)}. Each fetches it at its next contact.", err=True)
    _print_webhook_warnings(project)


@app.command()
def broker(
    project: ProjectOption,
    out: Annotated[Path, Option(metavar="DIR", help="A folder for Mosquitto's files.")],
    url: Annotated[str | None, Option(metavar="URL", help="By default, the broker that the devices send to.")] = None,
    plain_text: PlainText = False,
) -> None:
    """Write the files for a Mosquitto broker. Repeat it when devices are added or removed."""
    written = spoorkit.write_broker(project, out, url=url, plain_text=plain_text)
    echo(f'Start it with: mosquitto -c "{written}"\nIf it is running, send it SIGHUP.', err=True)


@app.command()
def certificate(
    hosts: Annotated[list[str], Argument(metavar="HOST", help="The names or addresses that reach the hub.")],
    project: ProjectOption,
    out: Annotated[Path, Option(metavar="DIR", help="A folder for cert.pem and key.pem.")],
) -> None:
    """Write a TLS certificate for the hub. This project's devices trust it."""
    spoorkit.write_certificate(project, out, hosts)
    echo(f'Serve with: --tls-cert "{out / "cert.pem"}" --tls-key "{out / "key.pem"}"', err=True)


@webhooks.command("add")
def add_webhook(
    url: Annotated[str, Argument(metavar="URL", help="The https:// address to post to.")],
    project: ProjectOption,
    species: Annotated[list[str] | None, Option(metavar="NAME", help="Or any higher rank. Repeat for more.")] = None,
    people: Annotated[bool, Option("--people", help="When a person is seen.")] = False,
    silent_hours: Annotated[float | None, Option(metavar="HOURS", help="When a device is silent this long.")] = None,
    plain_text: PlainText = False,
    body_format: Annotated[BodyFormat, Option("--format", help="By default, chosen by the URL's host.")] = "auto",
) -> None:
    """Have the hub post to a URL. A call holds no exact position, and no site's or device's name."""
    number = spoorkit.add_webhook(
        project,
        url,
        species=species or (),
        people=people,
        silent_hours=silent_hours,
        plain_text=plain_text,
        body_format=body_format,
    )
    echo(f'Added webhook {number}. Try it with: spoorkit webhooks test {number} --project "{project}"', err=True)
    _print_webhook_warnings(project)


@webhooks.command("list")
def list_webhooks(project: ProjectOption) -> None:
    """List the webhooks."""
    for one in spoorkit.list_webhooks(project):
        causes = [*one.species, one.people and "people", one.silent_hours and f"{one.silent_hours:g} h of silence"]
        told_of = ", ".join(str(cause) for cause in causes if cause)
        echo(f"{one.number}\t{one.address}\t{told_of}\t{one.waiting} waiting\t{one.problem}".rstrip())
    _print_webhook_warnings(project)


@webhooks.command("test")
def send_test_call(number: WebhookNumber, project: ProjectOption) -> None:
    """Post a test message to a webhook, from this computer."""
    spoorkit.send_test_call(project, number)
    echo(f"Webhook {number} accepted the test call.", err=True)


@webhooks.command("remove")
def remove_webhook(number: WebhookNumber, project: ProjectOption) -> None:
    """Remove a webhook."""
    spoorkit.remove_webhook(project, number)
    echo(f"Removed webhook {number}.", err=True)


def _print_webhook_warnings(project: Path) -> None:
    for webhook in spoorkit.list_webhooks(project):
        for warning in webhook.warnings:
            echo(f"Warning, webhook {webhook.number}: {warning}", err=True)
