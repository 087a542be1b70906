"""Connections, transactions and migrations, on SQLite or PostgreSQL."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import platformdirs
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock

from evenhand.rooms.errors import DatabaseUnavailableError

_BUSY_TIMEOUT_SECONDS = 30
_CONNECT_TIMEOUT_SECONDS = 5
_POOL_SIZE = 10
_MIGRATION_LOCK_ID = int.from_bytes(b"evenhand")
_CONNECTION_ERRORS = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)


def get_default_url() -> str:
    """Return the URL of the SQLite file in the user's data directory."""
    path = platformdirs.user_data_path("evenhand", appauthor=False) / "evenhand.sqlite"
    return sa.URL.create("sqlite", database=str(path)).render_as_string()


def _configure_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None  # `Database` emits BEGIN itself.
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _create_engine(url: sa.URL) -> sa.Engine:
    # Parameters hold ratings, and must not reach a log.
    options: dict[str, Any] = {"hide_parameters": True, "pool_size": _POOL_SIZE}
    if url.get_backend_name() == "postgresql":
        arguments = {"connect_timeout": _CONNECT_TIMEOUT_SECONDS}
        return sa.create_engine(url, pool_pre_ping=True, connect_args=arguments, **options)
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise ValueError("the URL must be sqlite:///FILE or postgresql://USER@HOST/NAME")
    path = Path(str(url.database))
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)
    arguments = {"timeout": _BUSY_TIMEOUT_SECONDS}
    engine = sa.create_engine(url, max_overflow=-1, connect_args=arguments, **options)
    sa.event.listen(engine, "connect", _configure_sqlite)
    return engine


def _upgrade_schema(engine: sa.Engine) -> None:
    """Apply the pending migrations in one transaction, while other processes wait."""
    is_sqlite = engine.dialect.name == "sqlite"
    # SQLite's busy timeout does not cover the switch to WAL.
    lock_path = f"{engine.url.database}.lock"
    lock = FileLock(lock_path, _BUSY_TIMEOUT_SECONDS) if is_sqlite else nullcontext()
    with lock, engine.begin() as connection:
        connection.exec_driver_sql(
            "BEGIN IMMEDIATE"
            if is_sqlite
            else f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK_ID})"
        )
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "evenhand.rooms:migrations")
        command.upgrade(config, "head")


def _build_unavailable_error(error: Exception) -> DatabaseUnavailableError:
    cause = str(getattr(error, "orig", None) or error).partition("\n")[0].rstrip(".")
    if isinstance(error, CommandError):
        cause = "its schema is from a newer evenhand, which you must upgrade to"
    return DatabaseUnavailableError(
        f"The database is unavailable: {cause}. Check --database, and try again."
    )


class Database:
    """A lazily opened database. Thread-safe.

    Args:
        url: A SQLAlchemy URL for SQLite or PostgreSQL. By default, `get_default_url()`.
    """

    # Alembic's context is global, so even two databases cannot migrate at once.
    _migration_lock = threading.Lock()

    def __init__(self, url: str | None = None) -> None:
        self._url = url or get_default_url()
        self._engine: sa.Engine | None = None
        # SQLite's busy handler polls with a backoff. A lock wakes the next writer at once.
        self._sqlite_write_lock = threading.Lock()

    def migrate_schema(self) -> sa.Engine:
        """Connect and upgrade the schema, unless that is done. Raise DatabaseUnavailableError."""
        if (engine := self._engine) is not None:
            return engine
        try:
            engine = _create_engine(sa.make_url(self._url))
            if engine.dialect.name != "sqlite":
                engine.connect().close()  # A connect timeout must not hold the lock.
            with self._migration_lock:
                if self._engine is None:
                    _upgrade_schema(engine)
                    self._engine = engine
                return self._engine
        except (sa.exc.SQLAlchemyError, CommandError, ImportError, OSError, ValueError) as error:
            raise _build_unavailable_error(error) from error
        finally:
            if engine is not None and engine is not self._engine:
                engine.dispose()

    @contextmanager
    def begin_transaction(self, *, is_write: bool) -> Iterator[sa.Connection]:
        """Yield a connection, and commit durably. A read sees one consistent snapshot."""
        engine = self.migrate_schema()
        is_sqlite = engine.dialect.name == "sqlite"
        lock = self._sqlite_write_lock if is_sqlite and is_write else nullcontext()
        try:
            with lock, engine.connect() as connection:
                if is_sqlite:
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if is_write else "BEGIN")
                elif not is_write:
                    connection.execution_options(isolation_level="REPEATABLE READ")
                yield connection
                connection.commit()
        except _CONNECTION_ERRORS as error:
            raise _build_unavailable_error(error) from error

    def close(self) -> None:
        """Close the idle connections. A later operation opens new ones."""
        if self._engine is not None:
            self._engine.dispose()
