"""The SQLite database: one writer, many readers, every commit synced to disk."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from inspectline_models.errors import StoreError
from inspectline_service.store import schema

_PROBE_BYTES = 1 << 18


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    # synchronous=NORMAL could lose answered results on power loss.
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")
    connection.execute(f"PRAGMA journal_size_limit={16 << 20}")


@contextmanager
def _as_store_errors() -> Iterator[None]:
    try:
        yield
    except (SQLAlchemyError, OSError) as error:
        cause = error.orig if isinstance(error, DBAPIError) else error
        raise StoreError(f"the result store failed: {cause}") from error


class Database:
    def __init__(self, path: Path) -> None:
        self.fault: str | None = None  # why the last write failed, if it did
        self._lock = threading.Lock()
        url = URL.create("sqlite", database=str(path))
        self._engine = create_engine(url, max_overflow=-1, connect_args={"timeout": 1})
        event.listen(self._engine, "connect", _configure)
        with _as_store_errors():
            self._writer = self._engine.connect()
        config = Config()
        config.set_main_option("script_location", "inspectline_service.store:migrations")
        with self.writing() as connection:
            connection.exec_driver_sql("BEGIN")  # sqlite3 would commit each DDL statement alone
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise StoreError(f"{path} was written by a newer inspectline: {error}") from error

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._lock:
            try:
                with _as_store_errors(), self._writer.begin():
                    yield self._writer
            except StoreError as error:
                self.fault = str(error)
                raise

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with _as_store_errors(), self._engine.connect() as connection:
            yield connection

    def probe(self) -> None:
        """Clear the fault if a write of a capture's size succeeds again."""
        with self.reading() as connection:  # a full log can be reused once it is checkpointed
            connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")
        with self.writing() as connection:
            connection.execute(schema.probes.insert(), {"filler": bytes(_PROBE_BYTES)})
        with self.writing() as connection:
            connection.execute(schema.probes.delete())
        self.fault = None

    def used_bytes(self) -> int:
        """Pages in use. SQLite keeps freed pages in its file and fills them again."""
        with self.reading() as connection:
            size, total, free = (
                int(connection.exec_driver_sql(f"PRAGMA {name}").scalar_one())
                for name in ("page_size", "page_count", "freelist_count")
            )
        return size * (total - free)

    def close(self) -> None:
        with self._lock:
            self._writer.close()
            self._engine.dispose()
