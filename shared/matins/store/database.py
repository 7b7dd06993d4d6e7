"""Connections to Postgres: a small shared pool, borrowed for one statement or one transaction.

Nothing here depends on session state, so a pooler in transaction mode can sit in between.
"""

import json
import select
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, TypeVar

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import kwargs_row, scalar_row
from psycopg.types.json import Json
from psycopg.types.string import TextLoader
from sqlalchemy import event, exc
from sqlalchemy.pool import QueuePool

from matins.errors import DatabaseUnavailable, MatinsError
from matins.redaction import redact
from matins.settings import Settings

T = TypeVar("T")
Connection = psycopg.Connection[Any]

# A server that vanishes without closing the socket must not hang a thread for good.
_TIMEOUTS = {
    "connect_timeout": 5,
    "tcp_user_timeout": 15_000,
    "keepalives_idle": 5,
    "keepalives_interval": 5,
}


class _AnyText(Dumper):
    """`text` cannot hold NUL or a lone surrogate, and models and skills produce both."""

    def dump(self, obj: str) -> bytes:
        return obj.replace("\0", "\ufffd").encode(errors="replace")


class _UtcTime(Loader):
    """Python adds to a zoned time by the wall clock, so never use the session's zone."""

    def load(self, data: Buffer) -> datetime:
        return datetime.fromisoformat(bytes(data).decode()).astimezone(UTC)


_ADAPTERS = AdaptersMap(psycopg.adapters)
_ADAPTERS.register_dumper(str, _AnyText)
_ADAPTERS.register_loader("uuid", TextLoader)
_ADAPTERS.register_loader("timestamptz", _UtcTime)


def as_json(value: Any) -> Json:
    """For `json` columns, which unlike `jsonb` keep key order and take any escaped character."""
    return Json(value, json.dumps)


class Sql:
    """Somewhere to run statements: the pool, where each commits alone, or one transaction."""

    def _run(self, statement: str, params: Mapping[str, Any], rows: Any) -> list[Any]:
        raise NotImplementedError

    def execute(self, statement: str, /, **params: Any) -> None:
        self._run(statement, params, None)

    def rows(self, make: Callable[..., T], statement: str, /, **params: Any) -> list[T]:
        return self._run(statement, params, kwargs_row(make))

    def row(self, make: Callable[..., T], statement: str, /, **params: Any) -> T | None:
        return next(iter(self.rows(make, statement, **params)), None)

    def values(self, statement: str, /, **params: Any) -> list[Any]:
        return self._run(statement, params, scalar_row)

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
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def _run(self, statement: str, params: Mapping[str, Any], rows: Any) -> list[Any]:
        with self._connection.cursor(row_factory=rows) as cursor:
            cursor.execute(statement, params)
            return cursor.fetchall() if rows else []

    def serialize(self, *name: str) -> None:
        """Wait until no other transaction holds this name, and hold it to the end of this one."""
        self.execute(
            "SELECT pg_advisory_xact_lock(hashtextextended(%(name)s, 0))",
            name=json.dumps(["matins", *name]),
        )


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
        self._begin = (
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL "
            f"idle_in_transaction_session_timeout = {round(settings.lease_seconds * 1000)}"
        )
        self._pool = QueuePool(
            self.connect,  # type: ignore[arg-type]
            pool_size=settings.database_connections,
            max_overflow=0,
            use_lifo=True,
            reset_on_return=None,
        )
        event.listen(self._pool, "checkout", _refuse_if_closed)

    def connect(self) -> Connection:
        """A connection of the caller's own."""
        try:
            return psycopg.connect(
                autocommit=True,
                prepare_threshold=None,
                context=_ADAPTERS,
                **self._params,
            )
        except psycopg.OperationalError as error:
            raise self._unavailable(error) from error

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        with self._borrow() as connection:
            connection.execute(self._begin)
            try:
                yield Transaction(connection)
            except BaseException:
                if not connection.closed:
                    connection.rollback()
                raise
            connection.commit()

    def close(self) -> None:
        self._pool.dispose()

    def _run(self, statement: str, params: Mapping[str, Any], rows: Any) -> list[Any]:
        with self._borrow() as connection:
            return Transaction(connection)._run(statement, params, rows)

    @contextmanager
    def _borrow(self) -> Iterator[Connection]:
        try:
            pooled = self._pool.connect()
        except exc.TimeoutError as error:
            raise self._unavailable(error) from error
        connection: Connection = pooled.driver_connection  # type: ignore[assignment]
        try:
            yield connection
        except psycopg.Error as error:
            # Read-only means a failover has demoted this server: connect again to find the new one.
            passing = psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction
            if not (connection.closed or isinstance(error, passing)):
                raise
            pooled.invalidate()
            raise self._unavailable(error) from error
        finally:
            pooled.close()

    def _unavailable(self, error: Exception) -> DatabaseUnavailable:
        place = f"{self._params.get('host', 'localhost')}:{self._params.get('port', 5432)}"
        cause = str(error).partition("\n")[0].rpartition("failed: ")[2].removeprefix("FATAL:")
        return DatabaseUnavailable(
            f"cannot reach the Postgres database at {place}: {redact(cause.strip())}. "
            "Check that it is running, and that MATINS_DATABASE_URL is right."
        )


def _refuse_if_closed(connection: Connection, *_: object) -> None:
    # An idle connection has nothing to read unless the server has hung up. No round trip needed.
    poller = select.poll()
    if not connection.closed:
        poller.register(connection.fileno(), select.POLLIN)
    if connection.closed or poller.poll(0):
        raise exc.DisconnectionError
