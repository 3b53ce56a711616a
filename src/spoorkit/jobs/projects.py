"""Make, configure, back up and restore projects, and manage their accounts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.options import License, Role, SamplingDesign
from spoorkit.formats.files import first_problem
from spoorkit.project import accounts, backup
from spoorkit.project.accounts import OWNER, User
from spoorkit.project.detached import open_project_for_output
from spoorkit.project.store import Project, Settings, Storage, read_settings


def create_project(project: str | Path, *, database: str | None = None, media: str = "folder") -> None:
    """`database` is a PostgreSQL URL, or None for SQLite. `media` is `in-place`, `folder` or an `s3://` URL."""
    Project.create(Path(project), Storage(database=database, media=media))


def configure(
    project: str | Path,
    *,
    title: str | None = None,
    grid_degrees: float | None = None,
    hide_banners: bool | None = None,
    description: str | None = None,
    license: License | None = None,
    contributors: Sequence[str] | None = None,
    sampling_design: SamplingDesign | None = None,
) -> Settings:
    """Change the settings that are given, and return them all.

    The title and the last four are published with Camtrap DP. `contributors` replaces the list; each is a name, then
    any of a role, an email address and an organisation, separated by semicolons.
    """
    changes: dict[str, Any] = {"title": title, "grid_degrees": grid_degrees, "hide_banners": hide_banners}
    publication = {
        "description": description,
        "license": license,
        "contributors": contributors,
        "sampling_design": sampling_design,
    }
    changes["publication"] = {name: value for name, value in publication.items() if value is not None} or None
    with Project.open(project) as opened:
        return change_settings(opened, changes, OWNER.name)


def change_settings(project: Project, changes: dict[str, Any], by: str) -> Settings:
    changes = {name: value for name, value in changes.items() if value is not None}
    with project.write() as write:
        try:
            stored = read_settings(write.db).model_dump()
            publication = stored["publication"] | changes.get("publication", {})
            settings = Settings(**stored | changes | {"publication": publication})
        except ValidationError as error:
            raise SpoorkitError(first_problem(error)) from error
        if changes:
            write.save_settings(settings)
            write.log(by, "change settings", ", ".join(f"{name} {value}" for name, value in changes.items()))
    return settings


def back_up(project: str | Path, file: str | Path) -> dict[str, str]:
    """Write the whole project to one file, which holds exact positions. Media that stay in place are not in it.

    Gives the files that the project should have a copy of and has lost.
    """
    with open_project_for_output(project, Path(file)) as opened:
        lost = backup.back_up(opened, Path(file))
        opened.log(OWNER.name, "backup")
    return lost


def restore(file: str | Path, project: str | Path, *, database: str | None = None, media: str | None = None) -> None:
    """Make a new project from a backup, on any kind of database."""
    backup.restore(Path(file), Path(project), database, media)


def add_user(project: str | Path, name: str, password: str, *, role: Role = "viewer", trusted: bool = False) -> None:
    """A trusted user sees exact positions, as admins do."""
    with Project.open(project) as opened:
        accounts.add_user(opened, User(name, role, trusted), password, OWNER.name)


def change_user(
    project: str | Path,
    name: str,
    *,
    role: Role | None = None,
    trusted: bool | None = None,
    password: str | None = None,
) -> None:
    """Change what is given. A new password signs the user out."""
    with Project.open(project) as opened:
        accounts.change_user(opened, name, OWNER.name, role, trusted, password)


def list_users(project: str | Path) -> list[User]:
    """The accounts, by name."""
    with Project.open(project) as opened:
        return accounts.list_users(opened)


def remove_user(project: str | Path, name: str) -> None:
    """Remove an account and sign it out. Its reviews stay."""
    with Project.open(project) as opened:
        accounts.remove_user(opened, name, OWNER.name)
