"""A whole project as one zip file: a SQLite copy of its database, the media and models it keeps, and its basemaps."""

import re
import secrets
import shutil
import sqlite3
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection, select
from sqlalchemy.exc import DatabaseError, NoResultFound

from spoorkit.core.errors import SpoorkitError
from spoorkit.formats.archives import open_zip
from spoorkit.formats.files import is_free, refuse_overwriting, replacing, require_file, sha256_of
from spoorkit.project.basemaps import FOLDER as BASEMAPS
from spoorkit.project.database import CHUNK, connect_sqlite, format_version, migrate
from spoorkit.project.devices import RESTORE_ID_FILE, STANDBY, in_service, released_files
from spoorkit.project.schema import media, metadata, sessions
from spoorkit.project.store import SQLITE, Project, Storage, read_settings

_ANY_SIZE = 2**63


def back_up(project: Project, file: Path) -> dict[str, str]:
    """Safe while the project is in use: the copy is of one moment. Gives the kept files that are lost, by name."""
    if file.exists():
        raise SpoorkitError(f"{file} exists already. Choose another name, so that the older backup is kept.")
    refuse_overwriting(file, ())
    lost = {}
    with project.scratch() as scratch, replacing(file) as target:
        _copy_database(project, scratch / SQLITE)
        with _sqlite(scratch / SQLITE) as db:
            kept = {sha256: f"a model's file, {sha256}" for sha256 in released_files(db)}
            kept |= dict(db.execute(select(media.c.sha256, media.c.name).where(media.c.kept)).all())
        target.touch(0o600)  # it holds exact positions
        with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
            archive.write(scratch / SQLITE, SQLITE, zipfile.ZIP_DEFLATED, 1)
            for sha256 in sorted(kept):
                if (path := project.kept.get(sha256, scratch)).exists():
                    archive.write(path, f"media/{sha256}")
                else:  # which must not stand in the way of saving the rest
                    lost[kept[sha256]] = "the project's copy has been deleted"
                (scratch / sha256).unlink(missing_ok=True)
            for basemap in project.folder.glob(f"{BASEMAPS}/*.mbtiles"):
                archive.write(basemap, f"{BASEMAPS}/{basemap.name}")
    return lost


def _copy_database(project: Project, copy: Path) -> None:
    """Without the sign-ins."""
    if project.storage.database:
        with project.read() as source, _sqlite(copy) as db:
            migrate(db)
            _copy_tables(source, db)
        return
    with project.read() as source:  # SQLite's own way, which is many times quicker, runs only outside a transaction
        try:
            source.connection.cursor().execute("VACUUM INTO ?", [str(copy)])
        except sqlite3.Error as error:
            raise SpoorkitError(f"The database cannot be copied: {error}. Check the free space.") from error
    with _sqlite(copy) as db:
        db.exec_driver_sql("PRAGMA secure_delete = ON")
        db.execute(sessions.delete())


def is_backup(file: Path) -> bool:
    with suppress(OSError, SpoorkitError), open_zip(file, "backup", _ANY_SIZE) as archive:
        return SQLITE in archive.namelist()
    return False


def restore(file: Path, folder: Path, database: str | None, media_choice: str | None) -> None:
    """Make a new project from a backup of this or any earlier format. If that fails, nothing of it is left."""
    with open_zip(require_file(file, _ANY_SIZE), "spoorkit backup", _ANY_SIZE) as archive:
        if SQLITE not in archive.namelist():
            raise SpoorkitError(f"{file} is not a spoorkit backup. For a Camtrap DP package, use: spoorkit import")
        drive = next(place for place in (folder, *folder.absolute().parents) if place.exists())
        if sum(member.file_size for member in archive.infolist()) > shutil.disk_usage(drive).free:
            raise SpoorkitError(f"{file} unpacks to more than the free space at {folder}.")
        kept = _members(archive, "media/[0-9a-f]{64}")
        if kept and media_choice == "in-place":
            raise SpoorkitError("This backup holds media, which need a place: --media folder, or an s3:// URL.")
        storage = Storage(database=database, media=media_choice or ("folder" if kept else "in-place"))
        with _undone_on_error(folder), Project.creating(folder, storage) as (project, db):
            _unpack(archive, kept, project, db)


def _members(archive: zipfile.ZipFile, pattern: str) -> list[str]:
    return [name for name in archive.namelist() if re.fullmatch(pattern, name)]


def _unpack(archive: zipfile.ZipFile, kept: list[str], project: Project, db: Connection) -> None:
    with project.scratch() as scratch:
        _restore_tables(Path(archive.extract(SQLITE, scratch)), db)
        for name in kept:
            unpacked = Path(archive.extract(name, scratch))
            project.kept.move_in(sha256_of(unpacked), unpacked)
    archive.extractall(project.folder, _members(archive, rf"{BASEMAPS}/[^/\\]+\.mbtiles"))
    if in_service(db):
        (project.folder / STANDBY).touch()
        (project.folder / RESTORE_ID_FILE).write_text(secrets.token_hex(4), "ascii")


def _restore_tables(saved: Path, target: Connection) -> None:
    try:
        with _sqlite(saved) as source:
            if format_version(source) is None:
                raise SpoorkitError("The backup's database is empty.")
            migrate(source)
            read_settings(source)
            _copy_tables(source, target)
    except (DatabaseError, NoResultFound, ValueError) as error:
        cause = str(getattr(error, "orig", error)).splitlines()[0]
        raise SpoorkitError(f"The backup's database cannot be restored: {cause}") from error


@contextmanager
def _undone_on_error(folder: Path) -> Iterator[None]:
    """Or a later command would make an empty project around the remains, and it would pass for the restored one."""
    was_empty = is_free(folder)
    try:
        yield
    except BaseException:
        for path in list(folder.glob("*")) if was_empty else ():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        raise


@contextmanager
def _sqlite(path: Path) -> Iterator[Connection]:
    engine = connect_sqlite(path)
    try:
        with engine.begin() as db:
            yield db
    finally:
        engine.dispose()


def _copy_tables(source: Connection, target: Connection) -> None:
    for table in metadata.sorted_tables:
        if table is not sessions:
            for rows in source.execute(select(table).execution_options(yield_per=CHUNK)).mappings().partitions():
                target.execute(table.insert(), list(map(dict, rows)))
