"""List and correct a project's imports, and merge its duplicates."""

from pathlib import Path

from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.project import duplicates, imports
from spoorkit.project.accounts import OWNER
from spoorkit.project.duplicates import Duplicate
from spoorkit.project.imports import ImportRecord
from spoorkit.project.store import Project


def list_imports(project: str | Path) -> list[ImportRecord]:
    """Return every `run` and `import` that changed the project, oldest first."""
    with Project.open(project) as opened, opened.read() as db:
        return imports.read_imports(db)


def move_import(project: str | Path, import_id: int, site: str, *, from_site: str | None = None) -> str:
    """Move an import's events, with their reviews, to `site`. Returns a message with the numbers.

    `from_site` selects the events to move, and is required if the import has files at several sites.
    """
    with Project.open(project) as opened, opened.write() as write:
        return imports.move_import(write, import_id, site, from_site, OWNER.name)


def undo_import(project: str | Path, import_id: int) -> str:
    """Remove what an import added and bring back what it replaced. Returns a message with the numbers.

    Nothing is deleted: `restore_import`, or importing the files again, brings them back with their reviews.
    """
    with Project.open(project) as opened, opened.write() as write:
        return imports.undo_import(write, import_id, OWNER.name)


def restore_import(project: str | Path, import_id: int) -> str:
    """Reverse `undo_import`. Returns a message with the numbers."""
    with Project.open(project) as opened, opened.write() as write:
        return imports.restore_import(write, import_id, OWNER.name)


def find_duplicates(project: str | Path, *, reporter: Reporter = SILENT) -> list[Duplicate]:
    """Return the files that the project holds twice. Files from before project format 3 are read once for this."""
    with Project.open(project) as opened:
        duplicates.hash_stored_pictures(opened, reporter)
        with opened.read() as db:
            return duplicates.find_duplicates(db)


def merge_duplicates(project: str | Path, *, reporter: Reporter = SILENT) -> str:
    """Merge what `find_duplicates` returns, keeping all reviews. Returns a message with the numbers."""
    with Project.open(project) as opened:
        duplicates.hash_stored_pictures(opened, reporter)
        with opened.write() as write:
            return duplicates.merge_duplicates(write, OWNER.name)
