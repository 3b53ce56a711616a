"""`spoorkit serve`, `import`, `export` and `project`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer, echo

import spoorkit
from spoorkit.core.options import OCCASION_DAYS, DateOrder, ExportFormat, License, SamplingDesign

app = Typer(no_args_is_help=True, help="Make, configure, back up and restore projects.")
ProjectFolder = Annotated[Path, Argument(metavar="PROJECT", help="The project's folder.")]
Database = Annotated[str | None, Option(metavar="URL", help="PostgreSQL, in place of SQLite.")]
_MEDIA = Option(metavar="PLACE", help="Where media are kept: in-place, folder, or s3://bucket/prefix.")
BackupFile = Annotated[Path, Argument(metavar="FILE", help="The backup, such as backup.zip.")]


def serve(
    project: ProjectFolder,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int | None, Option(min=0, max=65535, metavar="N", help="By default 8765, or a free one if that is taken.")
    ] = None,
    allow_host: Annotated[list[str] | None, Option(metavar="NAME", help="A name that users reach it by.")] = None,
    tls_cert: Annotated[Path | None, Option(metavar="FILE", help="Serve HTTPS with this certificate.")] = None,
    tls_key: Annotated[Path | None, Option(metavar="FILE", help="The certificate's key.")] = None,
    plain_http: Annotated[bool, Option("--plain-http", help="Serve a network that you trust without TLS.")] = False,
    broker: Annotated[
        str | None, Option(metavar="URL", help="The devices' broker, if its address differs here.")
    ] = None,
) -> None:
    """Open the web app, to review, map and export. The project is made if it is missing."""
    from spoorkit.cli.console import ConsoleReporter

    spoorkit.serve(
        project,
        host=host,
        port=port,
        allow_hosts=allow_host or (),
        tls_cert=tls_cert,
        tls_key=tls_key,
        plain_http=plain_http,
        broker=broker,
        reporter=ConsoleReporter(),
    )


def import_into(
    project: ProjectFolder,
    source: Annotated[Path, Argument(metavar="SOURCE", help="A file or folder. Its kind is recognised.")],
    site: Annotated[str | None, Option(metavar="NAME", help="The media's site, if not their folder's name.")] = None,
    media_root: Annotated[Path | None, Option(metavar="DIR", help="Where a JSON file's paths start.")] = None,
    date_order: Annotated[DateOrder | None, Option(help="How a field sheet means 01/02/2026.")] = None,
    move_sites: Annotated[bool, Option("--move-sites", help="Let a field sheet move records by over 1 km.")] = False,
) -> None:
    """Add a field sheet, results or media to a project.

    It takes Camtrap DP, SpeciesNet or MegaDetector results, a field sheet, a basemap, or media to label by hand.
    """
    from spoorkit.cli.console import ConsoleReporter, exit_on_failures

    summary = spoorkit.import_into(
        project,
        source,
        site=site,
        media_root=media_root,
        date_order=date_order,
        move_sites=move_sites,
        reporter=ConsoleReporter(),
    )
    echo(summary.message, err=True)
    exit_on_failures(summary.failures)


def export(
    project: ProjectFolder,
    out: Annotated[Path, Option(metavar="PATH", help="A file; for camtrap-dp, a folder or a .zip.")],
    format: Annotated[ExportFormat, Option(help="What to write.")] = "csv",
    exact_locations: Annotated[bool, Option("--exact-locations", help="Exact positions, names and notes.")] = False,
    include_people: Annotated[bool, Option("--include-people", help="Keep events that have a person.")] = False,
    reviewed_only: Annotated[bool, Option("--reviewed-only", help="Leave out unreviewed predictions.")] = False,
    occasion_days: Annotated[
        int, Option(min=1, max=366, metavar="DAYS", help="The length of an occasion, for detection histories.")
    ] = OCCASION_DAYS,
) -> None:
    """Write a project's observations to a file. Positions are on a coarse grid unless you ask otherwise."""
    summary = spoorkit.export_project(
        project,
        format,
        out,
        exact_locations=exact_locations,
        include_people=include_people,
        reviewed_only=reviewed_only,
        occasion_days=occasion_days,
    )
    echo(f"Wrote {out}: {summary.row_count:,} {'record' if summary.row_count == 1 else 'records'}.", err=True)
    if not exact_locations:
        echo("Positions are on the project's grid, and names and notes are withheld (see --exact-locations).", err=True)
    for omission in summary.omissions:
        hint = " See --include-people." if omission.code == "people" else ""
        echo(f"Left out: {omission.message}{hint}", err=True)
    for warning in summary.warnings:
        echo(warning, err=True)
    if summary.occurrence_count is not None:
        echo(f"Occurrences that GBIF will publish: {summary.occurrence_count:,}.", err=True)
    if any(omission.is_failure for omission in summary.omissions):
        raise Exit(1)


@app.command()
def create(project: ProjectFolder, database: Database = None, media: Annotated[str, _MEDIA] = "folder") -> None:
    """Make a project. Only needed for PostgreSQL or S3, or to leave the media where they are."""
    spoorkit.create_project(project, database=database, media=media)
    echo(f"Made {project}.", err=True)


@app.command("set")
def configure(
    project: ProjectFolder,
    title: Annotated[str | None, Option(metavar="TEXT", help="Everyone sees it, so leave the place out.")] = None,
    grid: Annotated[float | None, Option(metavar="DEGREES", help="The grid that hidden positions snap to.")] = None,
    hide_banners: Annotated[
        bool | None, Option(help="Black out the pictures' edges for users who see rounded positions.")
    ] = None,
    description: Annotated[str | None, Option(metavar="TEXT", help="Published with Camtrap DP.")] = None,
    license: Annotated[License | None, Option(help="The licence of published data.")] = None,
    contributor: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help='"NAME; ROLE; EMAIL; ORGANISATION", once for each. They replace the list.'),
    ] = None,
    sampling_design: Annotated[SamplingDesign | None, Option(help="How the cameras' sites were chosen.")] = None,
) -> None:
    """Change a project's settings, and print them."""
    settings = spoorkit.configure(
        project,
        title=title,
        grid_degrees=grid,
        hide_banners=hide_banners,
        description=description,
        license=license,
        contributors=contributor or None,
        sampling_design=sampling_design,
    )
    echo(settings.model_dump_json(indent=1, exclude={"package"}))


@app.command()
def backup(project: ProjectFolder, file: BackupFile) -> None:
    """Write the whole project to one file."""
    from spoorkit.cli.console import exit_on_failures

    lost = spoorkit.back_up(project, file)
    echo(f"Wrote {file}. It holds exact positions, so keep it as secret as the project.", err=True)
    exit_on_failures(lost, "Not in it")


@app.command()
def restore(
    file: BackupFile,
    project: ProjectFolder,
    database: Database = None,
    media: Annotated[str | None, _MEDIA] = None,
) -> None:
    """Make a new project from a backup."""
    spoorkit.restore(file, project, database=database, media=media)
    echo(f"Restored to {project}.", err=True)
