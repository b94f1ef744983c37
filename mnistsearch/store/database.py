"""Connections, transactions, the format check, and database errors put into one line."""

import contextlib
import functools
import sqlite3
import time
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    NullPool,
    QueuePool,
    StaticPool,
    create_engine,
    event,
    func,
    inspect,
    select,
    text,
)
from sqlalchemy.exc import DBAPIError

from mnistsearch.core.errors import MnistsearchError
from mnistsearch.store import schema, snapshot
from mnistsearch.store.location import URL_FILE, Location

if TYPE_CHECKING:
    from optuna.storages import RDBStorage

#: Seconds without a heartbeat after which a worker counts as lost.
GRACE = 30.0
#: Seconds between heartbeats.
HEARTBEAT = 2.0
#: Seconds to wait for SQLite's lock, and those after which a writer that does nothing is frozen.
LOCK_WAIT, FROZEN = 60.0, 2.0

_ADVISORY_LOCK = 0x6D6E6973
#: A server that vanishes without closing its connections is noticed within half a minute.
_POSTGRES = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
    "application_name": "mnistsearch",
    "client_encoding": "utf8",
}
#: SQLSTATE prefixes: a lost connection, a shutdown, a deadlock, too many clients, a stalled client.
_PASSING = ("08", "57P", "40", "53300", "25P03")
_LOCKING = tuple(f"SQLITE_IOERR_{kind}LOCK" for kind in ("", "RD", "UN", "CHECKRESERVED"))
_FULL = ("53100", "SQLITE_FULL", *(f"SQLITE_IOERR_{x}" for x in ("WRITE", "FSYNC", "TRUNCATE")))


class StoreError(MnistsearchError):
    """The store is full, damaged or not ours to use."""


class StoreUnavailable(StoreError):
    """The store does not answer. Workers wait for it."""


class StoreFull(StoreError):
    """The store's disk has no room."""


class Database:
    def __init__(self, location: Location) -> None:
        self.location, self.file = location, location.file
        defaults = {"timeout": LOCK_WAIT} if self.file else _POSTGRES
        self._arguments = {k: v for k, v in defaults.items() if k not in location.url.query}
        self._engine = create_engine(
            location.url,
            connect_args=self._arguments,
            pool_pre_ping=not self.file,
            pool_size=2,
            max_overflow=2,
            pool_timeout=None,
            hide_parameters=True,
        )
        if self.file:
            event.listen(self._engine, "connect", _on_sqlite)
        self._snapshot: snapshot.Snapshot | None = None
        self._optuna: RDBStorage | None = None
        weakref.finalize(self, self._engine.dispose)

    def close(self) -> None:
        self._engine.dispose()

    @contextlib.contextmanager
    def reading(self, *, any_format: bool = False) -> Iterator[Connection]:
        """A transaction that sees the store as it was at one moment."""
        with self.explaining(), contextlib.ExitStack() as stack:
            if self.file:
                connection = stack.enter_context(self._begin_on_sqlite())
            else:
                connection = stack.enter_context(self._engine.connect())
                self._begin_on_postgres(connection, "ISOLATION LEVEL REPEATABLE READ READ ONLY")
            if not any_format:
                self._check_format(connection)
            yield connection

    @contextlib.contextmanager
    def writing(self, *, any_format: bool = False, journal: bool = True) -> Iterator[Connection]:
        """A transaction that may write. Without a journal on disk, SQLite needs no free space."""
        with self.explaining(), self._engine.begin() as connection:
            if self.file:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {LOCK_WAIT * 1000:.0f}")
                if not journal:
                    connection.detach()
                    connection.exec_driver_sql("PRAGMA journal_mode = MEMORY")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                self._begin_on_postgres(connection, "ISOLATION LEVEL READ COMMITTED")
            if not any_format:
                self._check_format(connection)
            yield connection

    @contextlib.contextmanager
    def exclusive(self, **options: bool) -> Iterator[Connection]:
        """A transaction that excludes all others of its kind, for the schema and the data sets."""
        with self.writing(**options) as connection:
            if not self.file:
                connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
            yield connection

    def now(self, connection: Connection) -> float:
        clock = (
            "(julianday('now') - 2440587.5) * 86400"
            if self.file
            else "extract(epoch from clock_timestamp())"
        )
        return float(connection.execute(text(f"SELECT {clock}")).scalar_one())

    def format(self, connection: Connection) -> int | None:
        """The store's format; None if it has no tables of ours. A newer one is refused."""
        if not inspect(connection).has_table(schema.version.name):
            return None
        return self._readable_format(connection)

    def let_file_shrink(self) -> None:
        """Have a new SQLite file give back the space of what is deleted."""
        with self.explaining(), self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA auto_vacuum = FULL")

    def optuna_storage(self) -> "RDBStorage":
        """Optuna's storage on this database, with connections of its own."""
        return self._open_optuna({"poolclass": QueuePool, "pool_pre_ping": True}, False)

    def load_optuna(self, *, create_tables: bool = False) -> "RDBStorage":
        """The storage that `joined` lends. Load it before the transaction, since it connects."""
        if create_tables or not self._optuna:
            # While it opens, Optuna would hold two connections at once, and a pooler may have one.
            self._optuna = self._open_optuna({"poolclass": StaticPool}, create_tables)
        return self._optuna

    def _open_optuna(self, pooling: dict[str, Any], create_tables: bool) -> "RDBStorage":
        from optuna.storages import RDBStorage

        dialect = self._engine.dialect
        positional, keywords = dialect.create_connect_args(self.location.url)
        # In this mode SQLite makes all of the tables or none.
        atomic = {"autocommit": False} if self.file and create_tables else {}
        connect = functools.partial(
            dialect.connect, *positional, **{**keywords, **self._arguments, **atomic}
        )
        options = {"creator": connect, **pooling}
        try:
            with self.explaining():
                bare_url = f"{self.location.url.drivername}://"
                storage = RDBStorage(bare_url, options, skip_table_creation=not create_tables)
        except RuntimeError as error:  # the tables are those of another release of Optuna
            raise StoreError(f"cannot use the store {self.location}: {error}") from None
        storage.engine.dispose()
        return storage

    @contextlib.contextmanager
    def joined(self, connection: Connection) -> Iterator["RDBStorage"]:
        """Optuna's storage inside one of our transactions, which commits its work with ours."""
        from sqlalchemy.orm import Session

        storage = self.load_optuna()
        session = Session(connection, join_transaction_mode="rollback_only")
        storage.scoped_session.registry.set(session)
        try:
            yield storage
        finally:
            storage.scoped_session.remove()

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn the database's errors, even those that Optuna has wrapped, into StoreErrors."""
        try:
            yield
        except MnistsearchError:
            raise
        except Exception as error:
            for cause in error, error.__cause__:
                if isinstance(cause, DBAPIError):
                    raise self._explained(cause) from None
            raise

    def _begin_on_postgres(self, connection: Connection, mode: str) -> None:
        # A worker that freezes inside a transaction must not hold its study's lock for ever.
        # The setting is local, since a pooler such as PgBouncer hands the session on to others.
        timeout = f"idle_in_transaction_session_timeout = {GRACE * 1000:.0f}"
        connection.exec_driver_sql(f"SET TRANSACTION {mode}; SET LOCAL {timeout}")

    def _begin_on_sqlite(self) -> Connection:
        """Start reading the file; or a copy of it, if a writer has frozen with the lock."""
        assert self.file
        patience = time.monotonic() + LOCK_WAIT
        while not (self._snapshot and self._snapshot.current):
            before = snapshot.stamp(self.file)
            try:
                return _read_from(self._engine)
            except DBAPIError as error:
                if not _code(error).startswith("SQLITE_BUSY") or time.monotonic() > patience:
                    raise
            if snapshot.stamp(self.file) == before:
                self._snapshot = snapshot.Snapshot(self.file)
        copy = URL.create("sqlite", database=str(self._snapshot.file))
        return _read_from(create_engine(copy, poolclass=NullPool))

    def _check_format(self, connection: Connection) -> None:
        if (found := self._readable_format(connection)) != schema.FORMAT:
            raise StoreError(
                f"the store {self.location} was replaced by one of format {found}. Start again."
            )

    def _readable_format(self, connection: Connection) -> int | None:
        found = connection.scalar(select(schema.version.c.version))
        if found and found > schema.FORMAT:
            raise StoreError(
                f"the store {self.location} has format {found}, and this release reads up to "
                f"format {schema.FORMAT}. Upgrade mnistsearch."
            )
        return found

    def _explained(self, error: DBAPIError) -> StoreError:
        cause = str(error.orig).strip().partition("\n")[0].rstrip(".")
        code, store = _code(error), f"the store {self.location}"
        if code.startswith(_LOCKING):
            return StoreError(
                f"cannot lock {store}: its file system may have no locks, as on a network share. "
                "Give --storage a file on a local disk, or Postgres."
            )
        if code.startswith(_FULL):
            return StoreFull(
                f"cannot write to {store}: {cause}. Earlier results are intact: "
                "free some disk space, then resume."
            )
        if code.startswith((*_PASSING, "SQLITE_BUSY")) or not (code or self.file):
            advice = "Check the URL, and that the server runs."
            if self.file:
                advice = "Close the program that holds it."
            elif self.location.compose:
                advice = f"Run `docker compose up`, or delete {URL_FILE} to use SQLite."
            return StoreUnavailable(f"{store} does not answer: {cause}. {advice}")
        return StoreError(f"cannot use {store}: {cause}. Check it, or give another --storage.")


def _code(error: DBAPIError) -> str:
    return getattr(error.orig, "pgcode", None) or getattr(error.orig, "sqlite_errorname", "")


def _read_from(engine: Engine) -> Connection:
    """A SQLite connection that holds the shared lock."""
    with contextlib.ExitStack() as stack:
        connection = stack.enter_context(engine.connect())
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {FROZEN * 1000:.0f}")
        connection.exec_driver_sql("BEGIN")
        connection.exec_driver_sql("SELECT count(*) FROM sqlite_master").all()
        stack.pop_all()
        return connection


def _on_sqlite(connection: sqlite3.Connection, _record: Any) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    # Damaged text then spoils its own row, not the whole query.
    connection.text_factory = functools.partial(bytes.decode, errors="replace")
