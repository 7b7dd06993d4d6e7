"""Connections to Postgres: a small shared pool, borrowed for one statement or one transaction.

No result depends on session state, so a pooler in transaction mode can sit in between.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.json import Json

from matins.errors import DatabaseUnavailable, MatinsError
from matins.redaction import redact
from matins.settings import Settings
from matins.store.connection import ADAPTERS, Connection, RowMaker, Statement

T = TypeVar("T")

# A server that vanishes without closing the socket must not hang a thread for good.
_TIMEOUTS = {
    "connect_timeout": 5,
    "tcp_user_timeout": 15_000,
    "keepalives_idle": 5,
    "keepalives_interval": 5,
}
_SECONDS_TO_BORROW = 30
_BEGIN = Statement("BEGIN ISOLATION LEVEL READ COMMITTED")
_COMMIT = Statement("COMMIT")
_ONLY_INDEX_SCANS = Statement(
    """SELECT set_config(name, 'off', true)
       FROM unnest('{enable_bitmapscan,enable_seqscan,jit}'::text[]) name"""
)


def as_json(value: Any) -> Json:
    """For `json` columns, which unlike `jsonb` keep key order and take any escaped character."""
    return Json(value, json.dumps)


class Sql:
    """Somewhere to run statements: the pool, where each commits alone, or one transaction."""

    def _fetch(self, statement: Statement, make: RowMaker) -> list[Any]:
        raise NotImplementedError

    def execute(self, statement: str, /, **params: Any) -> None:
        raise NotImplementedError

    def rows(self, make: Callable[..., T], statement: str, /, **params: Any) -> list[T]:
        return self._fetch(Statement(statement, params), make)

    def row(self, make: Callable[..., T], statement: str, /, **params: Any) -> T | None:
        return next(iter(self.rows(make, statement, **params)), None)

    def values(self, statement: str, /, **params: Any) -> list[Any]:
        return self._fetch(Statement(statement, params), None)

    def value(self, statement: str, /, **params: Any) -> Any:
        return next(iter(self.values(statement, **params)), None)

    def now(self) -> datetime:
        now: datetime = self.value("SELECT now()")
        return now

    def clock(self) -> datetime:
        """Unlike `now`, it moves on inside a transaction."""
        now: datetime = self.value("SELECT clock_timestamp()")
        return now


class Transaction(Sql):
    """A statement that returns nothing travels with the next that does, or with the commit. Only
    then does it take any lock, or raise any error.
    """

    def __init__(self, connection: Connection, *opening: Statement) -> None:
        self._connection = connection
        self._held = list(opening)

    def execute(self, statement: str, /, **params: Any) -> None:
        self._held.append(Statement(statement, params))

    def _fetch(self, statement: Statement, make: RowMaker) -> list[Any]:
        held, self._held = self._held, []
        return self._connection.fetch([*held, statement], make)

    def serialize(self, *name: str) -> None:
        """What follows waits until no other transaction holds this name. It is held to the end."""
        self.execute(
            "SELECT pg_advisory_xact_lock(hashtextextended(%(name)s, 0))",
            name=json.dumps(["matins", *name]),
        )


class _ByIndex(Sql):
    def __init__(self, db: "Database") -> None:
        self._db = db

    def _fetch(self, statement: Statement, make: RowMaker) -> list[Any]:
        with self._db._borrow() as connection:
            return connection.fetch([_ONLY_INDEX_SCANS, statement], make)


class Database(Sql):
    def __init__(self, settings: Settings) -> None:
        try:
            self._params: dict[str, Any] = _TIMEOUTS | conninfo_to_dict(
                settings.database, client_encoding="utf8"
            )
        except psycopg.Error:
            raise MatinsError(
                "MATINS_DATABASE_URL is not a valid URL; percent-encode special characters in it"
            ) from None
        # A process that freezes inside a transaction must not keep its row locks past its lease.
        milliseconds = round(settings.lease_seconds * 1000)
        self._limit = Statement(f"SET LOCAL idle_in_transaction_session_timeout = {milliseconds}")
        self._idle: list[Connection] = []
        self._permits: SimpleQueue[None] = SimpleQueue()
        for _ in range(settings.database_connections):
            self._permits.put(None)

    def connect(self) -> psycopg.Connection[Any]:
        """A connection of the caller's own."""
        try:
            return psycopg.connect(
                autocommit=True, prepare_threshold=None, context=ADAPTERS, **self._params
            )
        except psycopg.OperationalError as error:
            raise self._unavailable(error) from error

    def execute(self, statement: str, /, **params: Any) -> None:
        self._fetch(Statement(statement, params), dict)

    @property
    def by_index(self) -> Sql:
        """For reading a partial index that runs keep passing through. Only a plain index scan
        clears its dead entries, which would otherwise slow all its readers until the next vacuum.
        """
        return _ByIndex(self)

    def rows_after(
        self, change: str, make: Callable[..., T], statement: str, /, **params: Any
    ) -> list[T]:
        """Commit the change and then read, in one round trip."""
        statements = [_BEGIN, Statement(change, params), _COMMIT, Statement(statement, params)]
        with self._borrow() as connection:
            return connection.fetch(statements, make)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        with self._borrow() as connection:
            yield (tx := Transaction(connection, _BEGIN, self._limit))
            tx._fetch(_COMMIT, None)

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    def _fetch(self, statement: Statement, make: RowMaker) -> list[Any]:
        with self._borrow() as connection:
            return connection.fetch([statement], make)

    @contextmanager
    def _borrow(self) -> Iterator[Connection]:
        try:
            self._permits.get(timeout=_SECONDS_TO_BORROW)
        except Empty:
            raise self._unavailable(TimeoutError("every connection stayed busy")) from None
        connection = None
        try:
            yield (connection := self._idle_connection() or Connection(self.connect()))
        except psycopg.Error as error:
            if connection and connection.in_step and not _passes_with_the_connection(error):
                raise
            if connection:
                connection.in_step = False
            raise self._unavailable(error) from error
        finally:
            if connection and connection.tidy():
                self._idle.append(connection)
            self._permits.put(None)

    def _idle_connection(self) -> Connection | None:
        """The one that was used last, so that a quiet process keeps few of them warm."""
        with suppress(IndexError):
            while (connection := self._idle.pop()).was_hung_up_on():
                connection.close()
            return connection
        return None

    def _unavailable(self, error: Exception) -> DatabaseUnavailable:
        place = f"{self._params.get('host', 'localhost')}:{self._params.get('port', 5432)}"
        cause = str(error).partition("\n")[0].rpartition("failed: ")[2].removeprefix("FATAL:")
        return DatabaseUnavailable(
            f"cannot reach the Postgres database at {place}: {redact(cause.strip())}. "
            "Check that it is running, and that MATINS_DATABASE_URL is right."
        )


def _passes_with_the_connection(error: psycopg.Error) -> bool:
    # A failover has demoted this server, or a migration has changed what was prepared.
    lost_or_demoted = psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction
    outdated = error.diag.source_function == "RevalidateCachedQuery"
    return outdated or isinstance(error, lost_or_demoted)
