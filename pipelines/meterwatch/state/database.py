"""Transactions on a workspace's state database: a SQLite file, or a schema in PostgreSQL."""

import datetime as dt
import os
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

import polars as pl
import sqlalchemy as sa

from meterwatch.core.files import write_text
from meterwatch.errors import MeterwatchError, describe, without_passwords
from meterwatch.settings.workspace import Workspace
from meterwatch.state.schema import is_schema_current, upgrade_schema

URL_VARIABLE = "METERWATCH_DATABASE_URL"
TIMEOUT_SECONDS = 30
COPY_ROW_COUNT = 10_000

metadata = sa.MetaData()

revision_table = sa.Table("revision", metadata, sa.Column("value", sa.BigInteger, nullable=False))
"""One row. Its `value` is 0 in a new database, and each write replaces it with a random number."""


class DatabaseError(MeterwatchError):
    """The state database cannot be read or written. The transaction has stored nothing."""


class UtcDateTime(sa.TypeDecorator[dt.datetime]):
    """A timezone-aware column type that reads as UTC. SQLite itself stores no offset."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: dt.datetime | None, dialect: Any) -> dt.datetime | None:
        return value and value.astimezone(dt.UTC)

    def process_result_value(self, value: dt.datetime | None, dialect: Any) -> dt.datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or dt.UTC).astimezone(dt.UTC)


_POLARS_TYPES: dict[Any, Any] = {
    UtcDateTime: pl.Datetime("us", "UTC"),
    sa.Date: pl.Date,
    sa.Boolean: pl.Boolean,
    sa.Integer: pl.Int64,
    sa.Float: pl.Float64,
    sa.String: pl.String,
}


@contextmanager
def begin_read(workspace: Workspace) -> Iterator[sa.Connection]:
    """Yield a connection that sees one consistent state.

    Keep the block short, and start no write in it: a SQLite commit waits for every reader.
    """
    with _translate_errors(workspace), _get_engine(workspace).connect() as connection:
        if connection.dialect.name == "postgresql":
            connection.execution_options(isolation_level="REPEATABLE READ")
        yield connection


@contextmanager
def begin_write(workspace: Workspace) -> Iterator[sa.Connection]:
    """Yield a connection whose changes are durable when the block ends, or else all undone.

    Writers run one at a time, so what the block reads cannot change before it commits.
    """
    with _translate_errors(workspace), _get_engine(workspace).begin() as connection:
        connection.execute(revision_table.update().values(value=1 + secrets.randbits(62)))
        yield connection


def read_revision(workspace: Workspace) -> int:
    """Return a number that changes with every write, for use as a cache key."""
    with begin_read(workspace) as connection:
        return _select_revision(connection)


def read_frame(connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> pl.DataFrame:
    """Return the rows of `query`, typed by its columns even if there are no rows."""
    schema = {
        name: next(dtype for base, dtype in _POLARS_TYPES.items() if isinstance(column.type, base))
        for name, column in query.selected_columns.items()
    }
    return pl.DataFrame(list(map(tuple, connection.execute(query))), schema, orient="row")


def insert_frame(connection: sa.Connection, table: sa.Table, rows: pl.DataFrame) -> None:
    """Append `rows` to `table` in their order, ignoring columns that `table` lacks."""
    rows = rows.select(name for name in rows.columns if name in table.columns)
    for chunk in rows.iter_slices(COPY_ROW_COUNT):
        connection.execute(table.insert(), chunk.to_dicts())


def list_tables() -> list[sa.Table]:
    """Return every table, referenced ones first. Each module of `state` defines its own."""
    for module in iter_modules([str(Path(__file__).parent)]):
        import_module(f"{__package__}.{module.name}")
    return metadata.sorted_tables


def export_database(workspace: Workspace, path: Path) -> None:
    """Copy one consistent state of the database into a new SQLite file at `path`."""
    engine = _create_sqlite_engine(path)
    with begin_read(workspace) as source, engine.begin() as target:
        upgrade_schema(target)
        _copy_rows(source, target)
    engine.dispose()


def vacuum_database(workspace: Workspace) -> None:
    """Rewrite the database's files, so that no deleted row remains in them."""
    with _translate_errors(workspace), _get_engine(workspace).connect() as connection:
        connection.execution_options(isolation_level="AUTOCOMMIT")
        table_names = ", ".join(f'"{table.name}"' for table in list_tables())
        is_sqlite = connection.dialect.name == "sqlite"
        connection.exec_driver_sql("VACUUM" if is_sqlite else f"VACUUM FULL {table_names}")


def get_marker_path(workspace: Workspace) -> Path:
    """Return the file whose presence says that the records are in PostgreSQL, and where."""
    return workspace.state / "database.url"


@contextmanager
def _translate_errors(workspace: Workspace) -> Iterator[None]:
    try:
        yield
    except (sa.exc.DBAPIError, sa.exc.TimeoutError, sqlite3.Error) as error:
        # SQLAlchemy's own message quotes the statement, and the driver's does not.
        cause = describe(getattr(error, "orig", error)).partition(" (set METERWATCH")[0]
        location = os.environ.get(URL_VARIABLE) or workspace.database
        message = f"The state database at {location} failed. {cause}"
        raise DatabaseError(without_passwords(message)) from None


def _get_engine(workspace: Workspace) -> sa.Engine:
    if url := os.environ.get(URL_VARIABLE):
        return _open_postgresql(workspace, url)
    if not workspace.database.exists():
        if (marker := get_marker_path(workspace)).exists():
            raise DatabaseError(
                f"This workspace keeps its records at {marker.read_text()}. "
                f"Set {URL_VARIABLE} to that database."
            )
        workspace.state.mkdir(mode=0o700, exist_ok=True)
        # Opening and closing an existing file would drop another thread's SQLite locks.
        with suppress(FileExistsError):
            workspace.database.touch(0o600, exist_ok=False)
    return _open_sqlite(workspace, workspace.database.stat().st_ino)


@lru_cache(maxsize=8)
def _open_sqlite(workspace: Workspace, inode: int) -> sa.Engine:
    """`inode` only keys the cache, so that a restored file gets new connections."""
    engine = _create_sqlite_engine(workspace.database)
    with engine.connect() as connection:
        if is_schema_current(connection):
            return engine
    with workspace.lock("the set-up of the state database", "setup"), engine.begin() as connection:
        upgrade_schema(connection)
    return engine


def _create_sqlite_engine(path: Path) -> sa.Engine:
    url = sa.URL.create("sqlite", database=str(path))
    options = {"timeout": TIMEOUT_SECONDS}
    engine = sa.create_engine(url, connect_args=options, hide_parameters=True, max_overflow=-1)

    @sa.event.listens_for(engine, "connect")
    def configure_connection(connection: sqlite3.Connection, record: Any) -> None:
        # A rollback journal leaves one file and no lock between transactions, unlike a WAL.
        # EXTRA also syncs the directory. Without cache spills, only the commit blocks readers.
        connection.executescript(
            "PRAGMA synchronous = EXTRA; PRAGMA cache_spill = OFF; PRAGMA secure_delete = ON"
        )

    @sa.event.listens_for(engine, "begin")
    def begin_transaction(connection: sa.Connection) -> None:
        # The driver itself begins none before a SELECT or a CREATE.
        if connection.get_execution_options().get("isolation_level") != "AUTOCOMMIT":
            connection.exec_driver_sql("BEGIN")

    return engine


@lru_cache(maxsize=8)
def _open_postgresql(workspace: Workspace, url: str) -> sa.Engine:
    """Each workspace has its own schema. Records in its SQLite file move there at first use."""
    schema, marker = f"meterwatch_{workspace.id}", get_marker_path(workspace)
    engine = _create_postgresql_engine(url, schema)
    with engine.connect() as connection:
        if is_schema_current(connection) and marker.exists() and not workspace.database.exists():
            return engine
    with workspace.lock("the set-up of the state database", "setup"):
        with engine.begin() as connection:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(schema))))
            if not sa.inspect(connection).has_schema(schema):
                if marker.exists() and not workspace.database.exists():
                    raise DatabaseError(
                        f"The database that {URL_VARIABLE} names has no schema {schema}. This "
                        f"workspace kept its records at {marker.read_text()}: name that database, "
                        "or restore a backup."
                    )
                connection.execute(sa.schema.CreateSchema(schema))
            upgrade_schema(connection)
        if workspace.database.exists():
            _move_records(workspace, engine, schema)
        else:
            _write_marker(workspace, engine)
    return engine


def _create_postgresql_engine(url: str, schema: str) -> sa.Engine:
    try:
        if sa.make_url(url).get_backend_name() != "postgresql":
            raise ValueError
        engine = sa.create_engine(
            url,
            connect_args={"connect_timeout": 5},
            hide_parameters=True,
            pool_pre_ping=True,
        )
    except sa.exc.ArgumentError, ValueError:
        raise DatabaseError(
            f"{URL_VARIABLE} must have the form postgresql://USER:PASSWORD@HOST/DATABASE."
        ) from None
    except ImportError:
        raise DatabaseError(
            f"{URL_VARIABLE} is set, but its driver is missing. Install the `cluster` extra."
        ) from None

    @sa.event.listens_for(engine, "connect", insert=True)
    def select_schema(connection: Any, record: Any) -> None:
        connection.cursor().execute(f'SET search_path TO "{schema}"')
        connection.commit()

    return engine


def _move_records(workspace: Workspace, engine: sa.Engine, schema: str) -> None:
    """Copy the workspace's SQLite file into `engine`'s empty `schema`, then delete the file."""
    file_engine = _create_sqlite_engine(workspace.database)
    with file_engine.begin() as source:
        upgrade_schema(source)
        source.execute(revision_table.update().values(value=revision_table.c.value))  # write lock
        with engine.begin() as target:
            source_revision, target_revision = map(_select_revision, (source, target))
            # Only a move that was killed after its commit leaves a marker. A backup has none.
            was_moved = source_revision == target_revision and get_marker_path(workspace).exists()
            if source_revision and target_revision and not was_moved:
                raise DatabaseError(
                    f"Both {workspace.database} and the schema {schema} at {URL_VARIABLE} hold "
                    "records. To use the file, unset the variable or drop the schema. To use "
                    "the schema, move the file away."
                )
            _write_marker(workspace, engine)
            if not target_revision:
                _copy_rows(source, target)
        workspace.database.unlink()
    file_engine.dispose()


def _write_marker(workspace: Workspace, engine: sa.Engine) -> None:
    url = engine.url.set(query={}).render_as_string(hide_password=True)
    write_text(get_marker_path(workspace), url)


def _copy_rows(source: sa.Connection, target: sa.Connection) -> None:
    target.execute(revision_table.delete())
    for table in list_tables():
        for rows in source.execute(table.select()).mappings().partitions(COPY_ROW_COUNT):
            target.execute(table.insert(), list(map(dict, rows)))
        key = table.autoincrement_column
        if key is not None and target.dialect.name == "postgresql":
            sequence = sa.func.pg_get_serial_sequence(table.name, key.name)
            target.execute(sa.select(sa.func.setval(sequence, sa.func.max(key))))


def _select_revision(connection: sa.Connection) -> int:
    return int(connection.execute(revision_table.select()).scalar_one())
