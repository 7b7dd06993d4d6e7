"""Someone else's database, which a table trigger reads. Any that SQLAlchemy has a driver for."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.abc import Buffer
from psycopg.types.datetime import DateLoader, TimestampLoader, TimestamptzLoader

from matins.definitions.triggers import Table
from matins.errors import MatinsError, suggest

Row = dict[str, Any]

_PAGE = 500
_SECONDS = 30
_SAFE_AND_READABLE = f"""SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = '{_SECONDS}s';
    SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres"""
# A plain URL means the driver that is usually at hand.
_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
}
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


@contextmanager
def reading(url: str, table: Table) -> Iterator["Reader"]:
    """Raises MatinsError for whatever the database refuses."""
    try:
        with closing(_connect(url, table.url_env)) as connection:
            yield Reader(connection, table)
    except sa.exc.DBAPIError as error:
        raise MatinsError(f"the query failed: {str(error.orig).splitlines()[0]}") from None


def _connect(text: str, variable: str) -> sa.Connection:
    try:
        url = sa.make_url(text)
        url = url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))
        timeouts = _TIMEOUTS.get(url.get_driver_name(), {})
        return sa.create_engine(url, poolclass=sa.NullPool, connect_args=timeouts).connect()
    except (sa.exc.ArgumentError, ValueError):
        raise MatinsError(
            f"{variable} is not a database URL such as postgresql://db/shop"
        ) from None
    except ImportError as error:
        raise MatinsError(f"{variable} needs a driver: pip install {error.name}") from None


class Reader:
    def __init__(self, connection: sa.Connection, table: Table) -> None:
        self._connection = connection
        self._table = table
        self._is_postgres = connection.dialect.name == "postgresql"
        if isinstance(driver := connection.connection.driver_connection, psycopg.Connection):
            for name, loader in _LOADERS.items():
                driver.adapters.register_loader(name, loader)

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
        if len(set(columns)) < len(columns):
            raise MatinsError("two of the query's columns have the same name; rename one with AS")

    def _read(self, query: sa.Select[Any]) -> tuple[list[str], list[Row]]:
        """In a transaction of its own, so that none stays open while the rows are admitted."""
        try:
            if self._is_postgres:
                self._connection.exec_driver_sql(_SAFE_AND_READABLE)
            result = self._connection.execute(query)
            return list(result.keys()), [dict(row._mapping) for row in result]
        finally:
            self._connection.rollback()

    def _untyped(self, value: Any) -> sa.BindParameter[Any]:
        """The database reads it as the column's own type, so a time can be kept as text."""
        inexact = self._is_postgres and isinstance(value, float)  # The column may be a `real`.
        return sa.literal(str(value) if inexact else value, sa.types.NullType())
