"""The database, SQLite or PostgreSQL: one writer, many readers, every commit synced to disk."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, Executable, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from inspectline_models.errors import StoreError, UsageError
from inspectline_service.store import schema

_PROBE_BYTES = 1 << 18
_ALONE_LOCK = 0x1A5BEC7
# A server that has vanished fails a part within seconds, not after TCP's quarter of an hour.
_POSTGRESQL = {"connect_timeout": "2", "tcp_user_timeout": "3000", "keepalives_idle": "5"}


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    # synchronous=NORMAL could lose answered results on power loss.
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")
    connection.execute(f"PRAGMA journal_size_limit={16 << 20}")


def _engine(folder: Path, address: str | None) -> Engine:
    url = URL.create("sqlite", database=str(folder / "results.db"))
    try:
        url = make_url(address or url)
    except (ArgumentError, ValueError):  # its message could hold the password
        raise UsageError("expected --database postgresql://USER:PASSWORD@HOST/NAME") from None
    # The last connection in is the first out, so that few are in use and hold caches.
    pool: dict[str, Any] = {"max_overflow": -1, "pool_use_lifo": True}
    if url.get_backend_name() in ("postgresql", "postgres"):
        url = url.set(drivername="postgresql+psycopg", query={**_POSTGRESQL, **url.query})
        return create_engine(url, pool_pre_ping=True, **pool)
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise UsageError(f"expected a postgresql:// or sqlite:///FILE database, got {url}")
    engine = create_engine(url, connect_args={"timeout": 1}, **pool)
    event.listen(engine, "connect", _configure)
    return engine


def _failed(error: Exception) -> StoreError:
    cause = error.orig if isinstance(error, DBAPIError) else error
    return StoreError(f"the result store failed: {' '.join(str(cause).split())}")


def reach(folder: Path, url: str) -> str:
    """Connect without changing anything, and say what answered."""
    engine = _engine(folder, url)
    try:
        with engine.connect():
            return f"{engine.name} {'.'.join(map(str, engine.dialect.server_version_info or ()))}"
    except SQLAlchemyError as error:
        raise _failed(error) from error
    finally:
        engine.dispose()


class Database:
    def __init__(self, folder: Path, url: str | None = None) -> None:
        self.fault: str | None = None  # why it last failed, until a probe succeeds
        self._lock = threading.Lock()
        self._engine = _engine(folder, url)
        self.shared = self._engine.name != "sqlite"  # other servers may write to it
        try:
            self._writer = self._engine.connect()
        except SQLAlchemyError as error:
            raise _failed(error) from error
        config = Config()
        config.set_main_option("script_location", "inspectline_service.store:migrations")
        with self.writing(alone=True) as connection:
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise StoreError(
                    f"the store was written by a newer inspectline: {error}"
                ) from error

    @contextmanager
    def writing(self, alone: bool = False) -> Iterator[Connection]:
        """One transaction. `alone`: no other server's such transaction runs meanwhile."""
        with self._lock:
            try:
                with self._writer.begin():
                    if alone:
                        self._writer.exec_driver_sql(
                            f"SELECT pg_advisory_xact_lock({_ALONE_LOCK})"
                            if self.shared
                            else "BEGIN IMMEDIATE"
                        )
                    yield self._writer
            except SQLAlchemyError as error:
                self.fault = str(_failed(error))
                raise _failed(error) from error

    def rows(self, query: Executable, **parameters: object) -> Sequence[Any]:
        try:
            with self._engine.connect() as connection:
                return connection.execute(query, parameters).all()
        except SQLAlchemyError as error:
            self.fault = str(_failed(error))
            raise _failed(error) from error

    def value(self, query: Executable, **parameters: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(query, **parameters)
        return rows[0][0] if rows else None

    def probe(self) -> None:
        """Clear the fault if a write of a capture's size succeeds again."""
        if not self.shared:  # a full log can be reused once it is checkpointed
            self.rows(text("PRAGMA wal_checkpoint(PASSIVE)"))
        with self.writing() as connection:
            connection.execute(schema.probes.insert(), {"filler": bytes(_PROBE_BYTES)})
        with self.writing() as connection:
            connection.execute(schema.probes.delete())
        self.fault = None

    def used_bytes(self) -> int:
        """SQLite's pages in use. PostgreSQL's size does not fall with deletions, so counts as 0."""
        if self.shared:
            return 0
        size, total, free = (
            int(self.value(text(f"PRAGMA {name}")))
            for name in ("page_size", "page_count", "freelist_count")
        )
        return size * (total - free)

    def close(self) -> None:
        with self._lock:
            self._writer.close()
            self._engine.dispose()
