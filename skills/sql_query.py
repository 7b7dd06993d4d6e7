"""Querying Postgres, at SQL_URL.

The transaction is read-only, but a function such as pg_terminate_backend is not stopped by that.
Give SQL_URL a role that can do nothing but SELECT.
"""

import os
from typing import Any

import psycopg
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from matins import SkillError, skill

_MOST_ROWS = 200


class Rows(BaseModel):
    columns: list[str]
    rows: list[list[Any]]
    more_rows: bool


@skill.read(timeout="30s")
def sql_query(query: str) -> Rows:
    """Run one SELECT on the PostgreSQL database, and return its first 200 rows.

    Args:
        query: A single SELECT statement.
    """
    if not (url := os.environ.get("SQL_URL")):
        raise SkillError("SQL_URL is not set, so there is no database to query.")
    with psycopg.connect(url, connect_timeout=5) as connection:
        connection.read_only = True
        connection.execute("SET LOCAL statement_timeout = '20s'")
        try:
            # A named cursor takes exactly one query, and sends only the rows that are asked for.
            with connection.cursor("matins") as cursor:
                rows = cursor.execute(query.encode()).fetchmany(_MOST_ROWS + 1)
                columns = [column.name for column in cursor.description or []]
        except psycopg.Error as error:
            raise SkillError(error.diag.message_primary or str(error)) from None
    values = to_jsonable_python(rows[:_MOST_ROWS], fallback=str, bytes_mode="hex")
    return Rows(columns=columns, rows=values, more_rows=len(rows) > _MOST_ROWS)
