"""Connections, transactions, the format check, and database errors put into one line."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, create_engine, event, func, insert, inspect, select, text
from sqlalchemy.exc import DBAPIError

from mnistsearch.core.errors import MnistsearchError
from mnistsearch.store import schema
from mnistsearch.store.location import URL_FILE, Location

#: Seconds without a heartbeat after which a worker counts as lost.
GRACE = 30.0
#: Seconds between heartbeats.
HEARTBEAT = 2.0

_ADVISORY_LOCK = 0x6D6E6973
#: A server that vanishes without closing its connections is noticed within half a minute.
_POSTGRES = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
    "application_name": "mnistsearch",
}
#: SQLSTATE prefixes: a lost connection, a shutdown, a deadlock, too many clients, a stalled client.
_PASSING = ("08", "57P", "40", "53300", "25P03")


class StoreError(MnistsearchError):
    """The store is full, damaged or not ours to use."""


class StoreUnavailable(StoreError):
    """The store does not answer. Workers wait for it."""


class Database:
    def __init__(self, location: Location) -> None:
        self.location = location
        self._sqlite = location.file is not None
        self._older = False
        defaults = {"timeout": 60} if self._sqlite else _POSTGRES
        self._engine = create_engine(
            location.url,
            connect_args={k: v for k, v in defaults.items() if k not in location.url.query},
            pool_pre_ping=not self._sqlite,
            pool_size=2,
            max_overflow=2,
            pool_timeout=None,
            hide_parameters=True,
        )
        event.listen(self._engine, "connect", _on_sqlite if self._sqlite else _on_postgres)
        weakref.finalize(self, self._engine.dispose)

    def close(self) -> None:
        self._engine.dispose()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except DBAPIError as error:
            raise self._explained(error) from None

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[Connection]:
        """A transaction that excludes all others of its kind, for the schema and the data sets."""
        with self.transaction() as connection:
            if self._sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
            yield connection

    def now(self, connection: Connection) -> float:
        clock = (
            "(julianday('now') - 2440587.5) * 86400"
            if self._sqlite
            else "extract(epoch from clock_timestamp())"
        )
        return float(connection.execute(text(f"SELECT {clock}")).scalar_one())

    def prepare(self) -> None:
        """Create the tables if there are none, and refuse a format that is too new."""
        with self.transaction() as connection:
            found = _format(connection)
            if found is None and self._sqlite:
                connection.exec_driver_sql("PRAGMA auto_vacuum = FULL")
        if found is None:
            with self.exclusive() as connection:
                if (found := _format(connection)) is None:
                    schema.metadata.create_all(connection)
                    connection.execute(insert(schema.version).values(version=schema.FORMAT))
        self._older = found is not None and found < schema.FORMAT
        if found is not None and found > schema.FORMAT:
            raise StoreError(
                f"the store {self.location} has format {found}, and this release reads up to "
                f"format {schema.FORMAT}. Upgrade mnistsearch."
            )

    def mark(self, connection: Connection) -> None:
        """Call before writing, so that an older store stays as it is while it is only read."""
        if self._older:
            older = schema.version.update().where(schema.version.c.version < schema.FORMAT)
            connection.execute(older.values(version=schema.FORMAT))

    def _explained(self, error: DBAPIError) -> StoreError:
        cause = str(error.orig).strip().partition("\n")[0].rstrip(".")
        code = getattr(error.orig, "pgcode", None) or getattr(error.orig, "sqlite_errorname", "")
        store = f"the store {self.location}"
        if code.startswith(("53100", "SQLITE_FULL", "SQLITE_IOERR")):
            return StoreError(
                f"cannot write to {store}: {cause}. Earlier results are intact: "
                "free some disk space, then resume."
            )
        if not code or code.startswith((*_PASSING, "SQLITE_BUSY")):
            advice = "Check the URL, and that the server runs."
            if self._sqlite:
                advice = "Close the program that holds it."
            elif self.location.compose:
                advice = f"Run `docker compose up`, or delete {URL_FILE} to use SQLite."
            return StoreUnavailable(f"{store} does not answer: {cause}. {advice}")
        return StoreError(f"cannot use {store}: {cause}. Check it, or give another --storage.")


def _format(connection: Connection) -> int | None:
    if not inspect(connection).has_table(schema.version.name):
        return None
    return connection.scalar(select(schema.version.c.version))


def _on_sqlite(connection: Any, _record: Any) -> None:
    connection.execute("PRAGMA foreign_keys = ON")


def _on_postgres(connection: Any, _record: Any) -> None:
    # A worker that freezes inside a transaction must not hold its study's lock for ever.
    with connection, connection.cursor() as cursor:
        cursor.execute("SET idle_in_transaction_session_timeout = %s", [int(GRACE * 1000)])
