"""Connecting to SQLite or PostgreSQL, and keeping the tables at this release's format."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError

from spoorkit.core.errors import SpoorkitError, needs_extra
from spoorkit.project.schema import FORMAT_VERSION

# Under both databases' limits on bound values.
CHUNK = 10_000


def chunks[T](items: Iterable[T], size: int = CHUNK) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def connect_sqlite(path: Path) -> Engine:
    engine = create_engine(URL.create("sqlite", database=str(path)), hide_parameters=True, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # the driver's own transactions leave out reads and schema changes
        for setting in (
            "busy_timeout=30000",
            "journal_mode=WAL",
            "synchronous=FULL",
            "foreign_keys=ON",
            "cache_size=-32000",
        ):
            connection.execute(f"PRAGMA {setting}")

    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    return engine


def connect_postgres(url: str) -> Engine:
    try:
        parsed = make_url(url)
    except ArgumentError:
        parsed = None
    if parsed is None or parsed.get_backend_name() not in ("postgres", "postgresql"):
        raise SpoorkitError("The database URL must look like postgresql://user@host/name.")
    with needs_extra("postgres", "PostgreSQL"):
        return create_engine(parsed.set(drivername="postgresql+psycopg"), hide_parameters=True, pool_pre_ping=True)


def format_version(db: Connection) -> str | None:
    if not inspect(db).has_table("alembic_version"):
        return None
    version: str | None = db.scalar(text("SELECT version_num FROM alembic_version"))
    return version


def migrate(db: Connection) -> None:
    """Create the tables, or bring them up to date, in the caller's transaction."""
    found = format_version(db)
    if found and not (found.isdecimal() and int(found) <= int(FORMAT_VERSION)):
        raise SpoorkitError(f"This project has format {found}, from a newer spoorkit. Upgrade spoorkit to open it.")
    from alembic import command, config

    settings = config.Config(attributes={"connection": db})
    settings.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(settings, "head")
