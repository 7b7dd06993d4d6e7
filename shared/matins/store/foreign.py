"""Someone else's database, which a table trigger reads. Any that SQLAlchemy has a driver for."""

import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import sqlalchemy as sa

from matins.errors import MatinsError, suggest
from matins.workspace.triggers import Table

Row = dict[str, Any]

_PAGE = 500
_SECONDS = 30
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


def pages(url: str, table: Table, since: Any) -> Iterator[list[Row]]:
    """The query's rows from the cursor value `since` on, in order. Raises MatinsError."""
    try:
        with closing(_connect(url, table.url_env)) as connection:
            yield from _pages(connection, table, since)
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
            f"{variable} is not a database URL such as postgresql://host/db"
        ) from None
    except ImportError as error:
        raise MatinsError(f"{variable} needs a driver: pip install {error.name}") from None


def _pages(connection: sa.Connection, table: Table, since: Any) -> Iterator[list[Row]]:
    # The newline ends a trailing comment, and a colon in the user's text is no parameter.
    text = re.sub(r";\s*(--.*)?$", "", table.query).replace(":", r"\:") + "\n"
    cursor, id = (sa.ColumnClause[Any](name) for name in (table.cursor, table.id))
    rows = sa.select(sa.text("*")).select_from(sa.text(f"({text}) matins_rows"))

    columns = _read(connection, rows.limit(0))[0]
    for name in (table.cursor, table.id):
        if name not in columns:
            raise MatinsError(f"the query has no column {name!r}; {suggest(name, columns)}")
    if len(set(columns)) < len(columns):
        raise MatinsError("two of the query's columns have the same name; rename one with AS")

    rows = rows.order_by(cursor, id).limit(_PAGE)
    rest = cursor.is_not(None) if since is None else cursor >= _untyped(since)
    while page := _read(connection, rows.where(rest))[1]:
        if any(row[table.id] is None for row in page):
            raise MatinsError(f"a row has no {table.id!r}; the `id` column must never be null")
        yield page
        if len(page) < _PAGE:
            return
        last_cursor, last_id = (_untyped(page[-1][name]) for name in (table.cursor, table.id))
        rest = (cursor >= last_cursor) & ((cursor > last_cursor) | (id > last_id))


def _read(connection: sa.Connection, query: sa.Select[Any]) -> tuple[list[str], list[Row]]:
    """In a transaction of its own, so that none stays open while the rows are admitted."""
    try:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql(
                f"SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = '{_SECONDS}s'"
            )
        result = connection.execute(query)
        return list(result.keys()), [dict(row._mapping) for row in result]
    finally:
        connection.rollback()


def _untyped(value: Any) -> sa.BindParameter[Any]:
    """The database reads it as whatever type the column has, so a cursor can be kept as text."""
    return sa.literal(str(value) if isinstance(value, float) else value, sa.types.NullType())
