"""Bring other tools' results, a field sheet, a basemap or plain media into a project."""

import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.options import DateOrder
from spoorkit.core.problems import ProblemLog
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.core.stored_keys import make_stored_key
from spoorkit.core.words import format_count, listed
from spoorkit.formats.camtrap_dp import DESCRIPTOR, unzip_tables
from spoorkit.formats.field_sheet import SheetRow, read_field_sheet
from spoorkit.formats.files import sha256_of
from spoorkit.jobs.filing import Filer, filing, inspect
from spoorkit.jobs.foreign_results import Foreign, read_foreign_results
from spoorkit.jobs.paths import is_project
from spoorkit.media.discover import MEDIA_SUFFIXES, absolute, find_media, input_folder
from spoorkit.project.accounts import OWNER
from spoorkit.project.backup import is_backup
from spoorkit.project.basemaps import add_basemap
from spoorkit.project.camtrap_import import import_camtrap_dp
from spoorkit.project.deployments import unplaced_sites
from spoorkit.project.field_sheets import apply_field_sheet
from spoorkit.project.imports import discard_if_unchanged, start_import
from spoorkit.project.ingest import Added, NewMedia
from spoorkit.project.store import Project

_MAX_NOTICES = 20


@dataclass
class ImportSummary:
    message: str
    added: Added = field(default_factory=Added)
    failures: dict[str, str] = field(default_factory=dict)


def import_into(
    project: str | Path,
    source: str | Path,
    *,
    site: str | None = None,
    media_root: str | Path | None = None,
    date_order: DateOrder | None = None,
    move_sites: bool = False,
    by: str = OWNER.name,
    reporter: Reporter = SILENT,
) -> ImportSummary:
    """Import `source`, whose kind is recognised. The project is made if it is missing. Importing twice adds nothing.

    `source` is a Camtrap DP package, SpeciesNet or MegaDetector JSON (with paths from `media_root`, else from the
    file's folder), a field sheet, an MBTiles basemap, or media to label by hand. With `move_sites`, a field sheet may
    move a site that has records by more than 1 km.
    """
    folder, source = Path(project), Path(source)
    suffix, problems = source.suffix.lower(), ProblemLog()
    _refuse_what_is_no_source(source)
    if source.name == DESCRIPTOR or (source / DESCRIPTOR).is_file() or suffix == ".zip":
        with Project.open(folder, create=True) as opened, opened.scratch() as scratch:
            given = source if source.is_dir() else source.parent
            package = unzip_tables(source, scratch) if source.is_file() and suffix == ".zip" else given
            added = import_camtrap_dp(opened, package, partial(inspect, opened), by, problems, absolute(source))
            return _summary(added, notes=problems.format_notes())
    if source.is_dir() or suffix in MEDIA_SUFFIXES:
        files = [NewMedia("", media.name, media.location, None) for media in find_media([source])]
        with filing(folder, input_folder([source]), site, None, by, reporter) as filer:
            return _import_media(filer, files, absolute(source), reporter)
    if suffix == ".json":
        results = list(read_foreign_results(source, problems))
        base, files = _located(results, Path(media_root or source.parent), make_stored_key(sha256_of(source), site))
        with filing(folder, base, site, None, by, reporter) as filer:
            _import_results(filer, files, absolute(source), reporter)
        return _summary(filer.added, notes=problems.format_notes())
    if suffix == ".mbtiles":
        with Project.open(folder, create=True) as opened:
            add_basemap(opened.folder, source)
        return ImportSummary(f"Added the basemap {source.stem}.")
    rows = read_field_sheet(source, date_order)
    with Project.open(folder, create=True) as opened:
        return import_sheet(opened, rows, by, absolute(source), move_sites)


def import_sheet(
    project: Project, rows: Sequence[SheetRow], by: str, source: object = "uploaded sheet", move_sites: bool = False
) -> ImportSummary:
    with project.write() as write:
        import_id = start_import(write, "sheet", source, by)
        notices = apply_field_sheet(write, rows, import_id, move_sites)
        discard_if_unchanged(write, import_id)
        write.log(by, "import", f"field sheet: {format_count(len(rows), 'deployment')}")
        unplaced = unplaced_sites(write)
    message = f"Read the field sheet. Sites: {len({row.site for row in rows}):,}; deployments: {len(rows):,}."
    if columns := list(dict.fromkeys(name for row in rows for name, _ in row.attributes)):
        message += f" Kept these other columns with their deployments: {listed(columns)}."
    message = " ".join([message, *notices[:_MAX_NOTICES]])
    if len(notices) > _MAX_NOTICES:
        message += f" There are {len(notices) - _MAX_NOTICES:,} more such notices."
    if unplaced:
        message += f" Still without a position, for lack of a row with that name: {listed(unplaced)}."
    return ImportSummary(message)


def _refuse_what_is_no_source(source: Path) -> None:
    if not source.exists():
        raise SpoorkitError(f"{source} does not exist. Check the path.")
    if is_project(source):
        raise SpoorkitError(f"{source} is a project. Name the project first, and then what to import into it.")
    if is_backup(source):
        raise SpoorkitError(f"{source} is a backup. Make a new project from it with: spoorkit project restore")


def _import_media(filer: Filer, files: Sequence[NewMedia], source: Path, reporter: Reporter) -> ImportSummary:
    filer.require_space(file.location for file in files)
    unreadable = _inspect_all(filer.project, files, reporter)
    for file in unreadable:
        file.error = "the file is empty, damaged, or of a kind that cannot be read"
    filer.add_files(files, "media", source)
    return _summary(filer.added, {file.name: file.error for file in unreadable})


def _import_results(filer: Filer, files: Sequence[NewMedia], source: Path, reporter: Reporter) -> None:
    filer.require_space(file.location for file in files)
    absent = _inspect_all(filer.project, files, reporter)
    filer.add_files(files, "results", source)
    if absent:
        reporter.say(
            f"Could not find {format_count(len(absent), 'file')}. To show them, import again with --media-root."
        )


def _inspect_all(project: Project, files: Sequence[NewMedia], reporter: Reporter) -> list[NewMedia]:
    """Gives those that are missing or cannot be read."""
    failed = []
    with reporter.task("Reading files", len(files), "files") as advance:
        for file in files:
            if not (os.path.isfile(file.location) and inspect(project, file, defer_sync=True)):  # noqa: PTH113  (a Path each is slow)
                failed.append(file)
            advance(1)
    return failed


def _located(results: Sequence[Foreign], root: Path, source_key: str) -> tuple[str, list[NewMedia]]:
    """Each file's place on this machine, and its name below the folder that they all share."""
    paths = [result.path.replace("\\", "/") for result in results]
    absolute = all(re.match(r"/|\w+:", path) for path in paths)
    shared = posixpath.commonprefix(paths).rpartition("/")[0] if absolute else ""
    # SpeciesNet writes paths from the folder that it ran in.
    if paths and not (root / paths[0]).exists() and Path(paths[0]).exists():
        root = Path()
    base, files = os.path.abspath(root), []  # noqa: PTH100
    for path, result in zip(paths, results, strict=True):
        location = os.path.normpath(os.path.join(base, path))  # noqa: PTH118  (a Path for each of a million is slow)
        name = path[len(shared) :].lstrip("/")
        file = NewMedia(f"{source_key}/{path}", name, location, result.capture, result.observations)
        file.error, file.frames = result.error, result.frames
        files.append(file)
    return os.path.normpath(Path(base, shared)), files


def _summary(added: Added, failures: dict[str, str] | None = None, notes: Iterable[str] = ()) -> ImportSummary:
    message = f"Added {format_count(added.media, 'file')} and {format_count(added.observations, 'observation')}."
    if added.known_media:
        message += f" The project had {format_count(added.known_media, 'file')} already."
    return ImportSummary(" ".join([message, *notes]), added, failures or {})
