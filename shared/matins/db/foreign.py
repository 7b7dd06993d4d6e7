"""Someone else's database, for table triggers and `query_database`. Any that SQLAlchemy knows."""

import math
import re
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import quote

import psycopg
import sqlalchemy as sa
from psycopg.abc import Buffer
from psycopg.types.datetime import DateLoader, TimestampLoader, TimestamptzLoader

from matins.definitions.triggers import Table
from matins.errors import MatinsError, suggest

Row = dict[str, Any]

_PAGE = 500
_SECONDS = 30
_SAFE_AND_READABLE = """SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = {milliseconds};
    SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres"""
# A plain URL means the driver that is usually at hand.
_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
}
_PACKAGES = {"MySQLdb": "mysqlclient"}
_TIMEOUTS: dict[str, dict[str, int]] = {
    "psycopg": {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 5},
    "pymysql": {"connect_timeout": 5, "read_timeout": _SECONDS},
}


def _or_as_text(loader: Any) -> Any:
    """Python has no `infinity`, and one such value must not make a whole page unreadable."""

    def load(self: Any, data: Buffer) -> Any:
        try:
            return loader.load(self, data)
        except psycopg.DataError:
            return bytes(data).decode()

    return type(loader.__name__, (loader,), {"load": load})


_LOADERS = {
    "date": _or_as_text(DateLoader),
    "timestamp": _or_as_text(TimestampLoader),
    "timestamptz": _or_as_text(TimestamptzLoader),
}


@dataclass(frozen=True)
class Source:
    name: str  # What errors call it.
    url: str = field(repr=False)
    seconds: float = _SECONDS


def dialect_of(url: str) -> str:
    return re.split("[+:]", url)[0]


@contextmanager
def querying(
    source: Source, query: str, values: Mapping[str, Any], most_rows: int
) -> Iterator[tuple[list[str], Iterator[Sequence[Any]]]]:
    """The columns and rows of one query. Nothing is committed. Raises MatinsError."""
    # With no type, so that the database can read text as a date. A list is for `IN :name`.
    bound = (
        sa.bindparam(name, value, sa.types.NullType(), expanding=isinstance(value, list))
        for name, value in values.items()
    )
    statement = sa.text(query).bindparams(*bound)
    try:
        connection = _connect(source, read_only=True)
    except sa.exc.DBAPIError as error:
        raise MatinsError(f"cannot connect to {source.name}: {_words(error)}") from None
    try:
        with closing(connection):  # This rolls back.
            _restrict(connection, source.seconds, most_rows)
            with connection.execute(statement, execution_options={"yield_per": _PAGE}) as result:
                _check_distinct(columns := list(result.keys()))
                yield columns, iter(result)
    except sa.exc.StatementError as error:
        late = getattr(error.orig, "sqlite_errorname", None) == "SQLITE_INTERRUPT"
        why = "it reached the statement timeout" if late else _words(error)
        raise MatinsError(f"the query failed: {why}") from None


def _restrict(connection: sa.Connection, seconds: float, most_rows: int) -> None:
    """Has the database itself refuse a write, and end a slow query, where it can."""
    dialect, milliseconds = connection.dialect, math.ceil(seconds * 1000)
    if dialect.name == "postgresql":
        connection.exec_driver_sql(_SAFE_AND_READABLE.format(milliseconds=milliseconds))
    elif dialect.name in ("mysql", "mariadb"):
        limit = f"max_execution_time = {milliseconds}"
        if getattr(dialect, "is_mariadb", False):
            limit = f"max_statement_time = {seconds}"
        # Its drivers read a result to the end before they close it.
        connection.exec_driver_sql(f"SET SESSION {limit}, sql_select_limit = {most_rows}")
        connection.exec_driver_sql("SET SESSION TRANSACTION READ ONLY")
    elif dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA query_only = ON")
        if isinstance(driver := connection.connection.driver_connection, sqlite3.Connection):
            deadline = time.monotonic() + seconds
            driver.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
    elif dialect.name == "oracle":
        connection.exec_driver_sql("SET TRANSACTION READ ONLY")


def _words(error: sa.exc.StatementError) -> str:
    return str(error.orig).strip().partition("\n")[0]


def _check_distinct(columns: list[str]) -> None:
    if len(set(columns)) < len(columns):
        raise MatinsError("two of the query's columns have the same name; rename one with AS")


@contextmanager
def reading(url: str, table: Table) -> Iterator["Reader"]:
    """Raises MatinsError for whatever the database refuses."""
    try:
        with closing(_connect(Source(table.url_env, url))) as connection:
            yield Reader(connection, table)
    except sa.exc.DBAPIError as error:
        raise MatinsError(f"the query failed: {_words(error)}") from None


def _connect(source: Source, read_only: bool = False) -> sa.Connection:
    try:
        url = sa.make_url(source.url)
        url = url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))
        timeouts = _TIMEOUTS.get(url.get_driver_name(), {})
        if read_only and "read_timeout" in timeouts:  # The server's own limit comes first.
            timeouts = timeouts | {"read_timeout": math.ceil(source.seconds) + 5}
        if read_only and url.get_backend_name() == "sqlite":  # Or a missing file would be made.
            path = url.database or ""
            url = url.set(database=path if "uri" in url.query else f"file:{quote(path)}")
            url = url.update_query_dict({"mode": "ro", "uri": "true"})
        connection = sa.create_engine(url, poolclass=sa.NullPool, connect_args=timeouts).connect()
    except sa.exc.NoSuchModuleError:
        package = f"the SQLAlchemy package for {source.url.partition(':')[0]}"
        raise MatinsError(f"{source.name} needs a driver: install {package}") from None
    except (sa.exc.ArgumentError, ValueError):
        raise MatinsError(
            f"{source.name} is not a database URL such as postgresql://db/shop"
        ) from None
    except ImportError as error:
        package = _PACKAGES.get(str(error.name), str(error.name))
        raise MatinsError(f"{source.name} needs a driver: pip install {package}") from None
    if isinstance(driver := connection.connection.driver_connection, psycopg.Connection):
        for name, loader in _LOADERS.items():
            driver.adapters.register_loader(name, loader)
    return connection


class Reader:
    def __init__(self, connection: sa.Connection, table: Table) -> None:
        self._connection = connection
        self._table = table
        self._is_postgres = connection.dialect.name == "postgresql"

    def wall_clock(self) -> datetime:
        """What that database would put in a column that has no zone."""
        (row,) = self._read(sa.select(sa.func.current_timestamp().label("now")))[1]
        now: datetime = row["now"]
        return now.replace(tzinfo=None)

    def pages(self, since: Any) -> Iterator[list[Row]]:
        """The query's rows from the cursor value `since` on, in order."""
        table = self._table
        # The newline ends a trailing comment, and a colon in the user's text is no parameter.
        text = re.sub(r";\s*(--.*)?$", "", table.query).replace(":", r"\:") + "\n"
        rows = sa.select(sa.text("*")).select_from(sa.text(f"({text}) matins_rows"))
        self._check_columns(self._read(rows.limit(0))[0])

        cursor, id = (sa.ColumnClause[Any](name) for name in (table.cursor, table.id))
        rows = rows.order_by(cursor, id).limit(_PAGE)
        rest = cursor.is_not(None) if since is None else cursor >= self._untyped(since)
        while page := self._read(rows.where(rest))[1]:
            if any(row[table.id] is None for row in page):
                raise MatinsError(f"a row has no {table.id!r}; the `id` column must never be null")
            yield page
            if len(page) < _PAGE:
                return
            at, last = (self._untyped(page[-1][name]) for name in (table.cursor, table.id))
            rest = (cursor >= at) & ((cursor > at) | (id > last))

    def _check_columns(self, columns: list[str]) -> None:
        for name in (self._table.cursor, self._table.id):
            if name not in columns:
                raise MatinsError(f"the query has no column {name!r}; {suggest(name, columns)}")
        _check_distinct(columns)

    def _read(self, query: sa.Select[Any]) -> tuple[list[str], list[Row]]:
        """In a transaction of its own, so that none stays open while the rows are admitted."""
        try:
            if self._is_postgres:
                self._connection.exec_driver_sql(
                    _SAFE_AND_READABLE.format(milliseconds=_SECONDS * 1000)
                )
            result = self._connection.execute(query)
            return list(result.keys()), [dict(row._mapping) for row in result]
        finally:
            self._connection.rollback()

    def _untyped(self, value: Any) -> sa.BindParameter[Any]:
        """The database reads it as the column's own type, so a time can be kept as text."""
        inexact = self._is_postgres and isinstance(value, float)  # The column may be a `real`.
        return sa.literal(str(value) if inexact else value, sa.types.NullType())
