"""`spoorkit history`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

import spoorkit

app = Typer(no_args_is_help=True, help="List, restore and delete replaced results and packs.")


def enable_history_messages() -> None:
    """Print a line to standard error for each version that a command saves."""
    logger = logging.getLogger("spoorkit.history")
    logger.setLevel(logging.INFO)
    logger.handlers, logger.propagate = [logging.StreamHandler()], False


@app.command("list")
def list_versions(
    path: Annotated[Path | None, Argument(metavar="PATH", help="List only the versions at or below it.")] = None,
) -> None:
    """List previous versions, newest first."""
    versions = spoorkit.list_versions(path)
    for version in versions:
        details = f"{version.saved_at:%Y-%m-%d %H:%M:%S}  {version.kind:<9}  {version.size_bytes / 1e6:>8,.2f} MB"
        echo(f"{version.id:>5}  {details}  {version.path}  {version.note}".rstrip())
    if not versions:
        echo("There are no previous versions.", err=True)


@app.command("restore")
def restore_version(
    version: Annotated[str, Argument(metavar="ID_OR_PATH", help="A version's id, or a path for its latest version.")],
    out: Annotated[Path | None, Option(metavar="PATH", help="Restore to this new path instead.")] = None,
) -> None:
    """Restore a previous version. What it replaces is saved too."""
    echo(f"Restored {spoorkit.restore_version(_parse_version(version), out=out)}.", err=True)


@app.command("delete")
def delete_versions(
    version: Annotated[
        str | None, Argument(metavar="ID_OR_PATH", help="A version's id, or a path for all versions at or below it.")
    ] = None,
    older_than_days: Annotated[float | None, Option(metavar="DAYS", help="Only older versions; 0 for all.")] = None,
) -> None:
    """Delete previous versions permanently."""
    selection = _parse_version(version) if version else None
    echo(f"Versions deleted: {spoorkit.delete_versions(selection, older_than_days=older_than_days):,}.", err=True)


def _parse_version(text: str) -> int | str:
    return int(text) if text.isdecimal() else text
