"""A project: a folder, a database, and transactions on it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import unquote

from filelock import FileLock, Timeout
from pydantic import Field
from sqlalchemy import Connection, Select, Table, func, select
from sqlalchemy.exc import DatabaseError, IntegrityError, ProgrammingError

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.options import PROJECT_FILE
from spoorkit.core.stored_model import StoredModel
from spoorkit.formats.files import OUTPUT_MARKER, claim_folder, read_json, replacing
from spoorkit.formats.scratch import open_scratch_directory
from spoorkit.project.caches import prune_project_caches
from spoorkit.project.database import chunks, connect_postgres, connect_sqlite, format_version, migrate
from spoorkit.project.local_storage import require_local_directory
from spoorkit.project.media_store import FolderStore, MediaStore, open_media_store
from spoorkit.project.publication import Publication
from spoorkit.project.schema import FORMAT_VERSION, Record, audit, state
from spoorkit.project.schema.imports import archived_rows
from spoorkit.project.transactions import get_shared_transaction

if TYPE_CHECKING:
    from spoorkit.media.fingerprint import Fingerprint

CONFIG, SQLITE = PROJECT_FILE, "project.sqlite"
SCRATCH = "cache/scratch"
_WAIT_S = 120


class Storage(StoredModel):
    """Where things are kept. It is fixed when the project is made."""

    database: str | None = Field(None, alias="database")
    """A PostgreSQL URL; None for SQLite in the project's folder."""
    media: str = Field("in-place", alias="media")
    """`in-place`, `folder`, or an `s3://` URL."""


class Settings(StoredModel):
    title: str = Field("spoorkit project", min_length=1, max_length=200, alias="title")
    grid_degrees: float = Field(0.1, ge=0.0001, le=1, alias="grid_degrees")
    hide_banners: bool = Field(True, alias="hide_banners")
    model: str | None = Field(None, alias="model")
    """The installed pack that was last adopted, which the web app offers first."""
    publication: Publication = Field(default=Publication(), alias="publication")
    package: dict[str, Any] = Field({}, alias="package")
    """The metadata of an imported Camtrap DP package."""


@dataclass(frozen=True)
class Write:
    """A transaction that holds the project's write lock."""

    db: Connection
    revision: int

    def next_id(self, table: Table) -> int:
        """Return an id above those of the table's rows, archived ones included."""
        return max(last_id or 0 for last_id in self.db.execute(_select_last_ids(table)).one()) + 1

    def insert(self, table: Table, **values: Any) -> int:
        new_id = self.next_id(table)
        self.db.execute(table.insert(), {"id": new_id, **values})
        return new_id

    def insert_many(self, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
        for chunk in chunks(rows):
            self.db.execute(table.insert(), chunk)

    def log(self, who: str, action: str, detail: str = "") -> None:
        """Add to the audit log. No position belongs in `detail`."""
        self.insert(audit, at=int(time.time()), who=who, action=action, detail=detail)

    def save_settings(self, settings: Settings) -> None:
        self.db.execute(state.update().values(settings=settings.model_dump_json()))


@cache
def _select_last_ids(table: Table) -> Select[int, int]:
    archived = select(func.max(archived_rows.c.row_id)).where(archived_rows.c.table_name == table.name)
    return select(select(func.max(table.c.id)).scalar_subquery(), archived.scalar_subquery())


def read_settings(db: Connection) -> Settings:
    return Settings.model_validate_json(db.execute(select(state.c.settings)).scalar_one())


class Project(AbstractContextManager["Project"]):
    def __init__(self, folder: Path, storage: Storage) -> None:
        self.folder, self.storage = folder.absolute(), storage
        self.media_store: MediaStore | None = open_media_store(storage.media, self.folder)
        """None where cards stay in place."""
        self.kept: MediaStore = self.media_store or FolderStore(self.folder / "media")
        """Where copies are. What devices send has no other home, so it is kept even where cards stay in place."""
        self.engine = connect_postgres(storage.database) if storage.database else connect_sqlite(self.folder / SQLITE)

    @classmethod
    def open(cls, folder: str | Path, create: bool = False) -> Self:
        folder = Path(folder)
        if not (folder / CONFIG).is_file():
            if create:
                return cls._open_or_create(folder)
            raise SpoorkitError(f"{folder} is not a spoorkit project. Make one with: spoorkit run CARD --project DIR")
        project = cls(folder, read_json(folder / CONFIG, Storage, "a project's configuration"))
        if not project.storage.database and not (folder / SQLITE).is_file():
            raise SpoorkitError(f"{folder} has lost its {SQLITE}. Restore a backup.")
        with ExitStack() as closing_on_error:
            with closing_on_error.enter_context(project).read() as db:
                found = format_version(db)
            if found is None:
                raise SpoorkitError(f"The database of {folder} is empty. Restore a backup.")
            if found != FORMAT_VERSION:
                with project._transaction() as db:
                    migrate(db)
            closing_on_error.pop_all()
        prune_project_caches(folder)
        return project

    @classmethod
    def _open_or_create(cls, folder: Path) -> Self:
        """Create a default project, unless another process is doing the same."""
        require_local_directory(folder)
        marker = folder / OUTPUT_MARKER
        try:
            _claim(folder)
        except SpoorkitError:
            if not (marker.is_file() and marker.read_bytes() in (b"", b"project")):
                raise
        (folder / "cache").mkdir(exist_ok=True)
        with FileLock(folder / "cache/create.lock"):
            return cls.open(folder) if (folder / CONFIG).is_file() else cls.create(folder, Storage(media="folder"))

    @classmethod
    def create(cls, folder: Path, storage: Storage) -> Self:
        with cls.creating(folder, storage) as (project, db):
            db.execute(state.insert().values(id=1, revision=0, settings=Settings().model_dump_json()))
        return project

    @classmethod
    @contextmanager
    def creating(cls, folder: Path, storage: Storage) -> Iterator[tuple[Self, Connection]]:
        """Make empty tables for the block to fill. The folder becomes a project only if the block ends well."""
        if not storage.database:
            require_local_directory(folder)
        project = cls(folder, storage)
        _claim(folder)
        with project, project._transaction() as db:
            if format_version(db):
                raise SpoorkitError("That database holds a project already. Give an empty one.")
            migrate(db)
            yield project, db
        with replacing(folder / CONFIG) as scratch:
            scratch.write_text(storage.model_dump_json(indent=1), "utf-8")

    def original(self, file: Record, scratch: Path | None = None) -> Path:
        """A local file with the content of a row of `media`.

        One in a bucket is fetched into the folder `scratch`, or else into the cache, for whoever needs it next.
        """
        if file.kept:
            return self.kept.get(file.sha256, scratch or self.folder / "cache/originals")
        if file.sha256 is None:
            raise SpoorkitError("the file was never found")
        path = Path(location_of(file))
        # The next card may sit at the same path, with the same file names.
        status = path.stat()
        fingerprint = _fingerprint_file(
            path, (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        )
        if fingerprint.sha256 != file.sha256 and not (
            file.picture_sha256 and fingerprint.picture_sha256 == file.picture_sha256
        ):
            raise SpoorkitError("another file is in its place")
        return path

    def scratch(self) -> AbstractContextManager[Path]:
        """Open a scratch directory inside the project, since its content may be as secret."""
        prune_project_caches(self.folder)  # as `open` does, for a hub that runs for months
        return open_scratch_directory(self.folder / SCRATCH)

    def has_any(self, table: Table) -> bool:
        with self.read() as db:
            return db.scalar(select(table.c.id).limit(1)) is not None

    def log(self, who: str, action: str, detail: str = "") -> None:
        with self.write() as write:
            write.log(who, action, detail)

    def __exit__(self, *_: object) -> None:
        self.engine.dispose()

    def read(self) -> AbstractContextManager[Connection]:
        """Return a connection that sees one moment of the project, with this thread's uncommitted shared writes."""
        shared = get_shared_transaction(self.folder)
        return nullcontext(shared.connection) if shared and shared.connection else self.read_committed()

    @contextmanager
    def read_committed(self) -> Iterator[Connection]:
        """Like `read`, without uncommitted writes: for whatever is cached."""
        with _database_errors(), self.engine.connect() as db:
            yield db.execution_options(isolation_level="REPEATABLE READ") if self.storage.database else db

    @contextmanager
    def write(self) -> Iterator[Write]:
        shared = get_shared_transaction(self.folder)
        with _database_errors(), shared.join(self._transaction) if shared else self._transaction() as db:
            # On PostgreSQL this row's lock also orders writers on other machines.
            raised = state.update().values(revision=state.c.revision + 1).returning(state.c.revision)
            yield Write(db, db.execute(raised).scalar_one())

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        try:
            # One writer at a time, commit included: older SQLite can corrupt its log when two checkpoint at once.
            with FileLock(self.folder / ".lock", _WAIT_S), _database_errors(), self.engine.begin() as db:
                yield db
        except Timeout as error:
            raise SpoorkitError("The project is busy with a long import. Try again when it has finished.") from error


def location_of(file: Record) -> str:
    """Where a row of `media` was when it was added."""
    return unquote(file.location, errors="surrogateescape")


def _claim(folder: Path) -> None:
    """Take a folder that is new, empty, or left by a try at making a project that failed."""
    if folder.is_file():
        raise SpoorkitError(f"{folder} is a file, and a project is a folder. Check the order of the arguments.")
    if (folder / CONFIG).exists():
        raise SpoorkitError(f"{folder} is a project already. Choose a new or empty folder.")
    claim_folder(folder, "project")
    with suppress(PermissionError):  # a memory stick has no permissions to set
        folder.chmod(0o700)  # it holds exact positions


@lru_cache(256)
def _fingerprint_file(path: Path, _status: tuple[int, ...]) -> Fingerprint:
    """Remembered until the file changes, or each frame of a long video would cost a reading of all of it."""
    from spoorkit.media.fingerprint import compute_fingerprint  # the image libraries are slow to load

    return compute_fingerprint(str(path))


@contextmanager
def _database_errors() -> Iterator[None]:
    try:
        yield
    except IntegrityError, ProgrammingError:  # our fault, not the user's
        raise
    except DatabaseError as error:
        raise SpoorkitError(f"The project's database cannot be used: {str(error.orig).splitlines()[0]}") from error
