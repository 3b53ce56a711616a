"""`spoorkit imports`."""

from typing import Annotated

from typer import Argument, Option, Typer, echo

import spoorkit
from spoorkit.cli.project import ProjectFolder
from spoorkit.core.words import listed

app = Typer(no_args_is_help=True, help="List, move and undo imports, and merge duplicates.")
ImportId = Annotated[int, Argument(metavar="ID", min=1, help="The import's number in `spoorkit imports list`.")]


@app.command("list")
def list_imports(project: ProjectFolder) -> None:
    """List every run and import that changed the project."""
    records = spoorkit.list_imports(project)
    for record in records:
        created_at = f"{record.created_at.astimezone():%Y-%m-%d %H:%M}" if record.created_at else "earlier"
        echo(f"{record.id:>4}  {created_at:<16}  {record.kind:<7}  {record.source}{'  (undone)' * record.is_undone}")
        sites = listed([f"{site}: {count:,}" for site, count in record.site_file_counts.items()], 30)
        details = {
            f"files: {record.file_count:,}{f' ({sites})' * bool(sites)}": record.file_count,
            f"files with new predictions: {record.relabelled_count:,}": record.relabelled_count,
            f"deployments: {record.deployment_count:,}": record.deployment_count,
        }
        echo(f"      {'; '.join(text for text, count in details.items() if count) or 'no files'}")
    if not records:
        echo("The project has no imports.", err=True)


@app.command("move")
def move_import(
    project: ProjectFolder,
    import_id: ImportId,
    site: Annotated[str, Argument(metavar="SITE", help="The right site; it is added if new.")],
    from_site: Annotated[
        str | None, Option("--from", metavar="SITE", help="Which site to move, if the import has several.")
    ] = None,
) -> None:
    """Move an import's files, with their reviews, to another site."""
    echo(spoorkit.move_import(project, import_id, site, from_site=from_site), err=True)


@app.command("undo")
def undo_import(project: ProjectFolder, import_id: ImportId) -> None:
    """Remove what an import added, recoverably. What it replaced comes back."""
    echo(spoorkit.undo_import(project, import_id), err=True)
    echo(f'To reverse this: spoorkit imports restore "{project}" {import_id}', err=True)


@app.command("restore")
def restore_import(project: ProjectFolder, import_id: ImportId) -> None:
    """Bring back an undone import, with its reviews."""
    echo(spoorkit.restore_import(project, import_id), err=True)


@app.command("duplicates")
def find_duplicates(
    project: ProjectFolder,
    merge: Annotated[bool, Option("--merge", help="Merge each into its first record, keeping all reviews.")] = False,
) -> None:
    """List the files that the project holds twice."""
    from spoorkit.cli.console import ConsoleReporter

    if merge:
        echo(spoorkit.merge_duplicates(project, reporter=ConsoleReporter()), err=True)
        return
    duplicates = spoorkit.find_duplicates(project, reporter=ConsoleReporter())
    for duplicate in duplicates:
        echo(f"{duplicate.copy_file} at {duplicate.copy_site} repeats {duplicate.file} at {duplicate.site}")
    echo(f"Duplicates: {len(duplicates):,}.{' Merge them with --merge.' * bool(duplicates)}", err=True)
