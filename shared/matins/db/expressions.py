"""Small pieces that statements are built from.

A statement on a run's path is built once, with named parameters: that costs far less at each call.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

import sqlalchemy as sa
from psycopg.types.json import Json
from sqlalchemy.sql.elements import NamedColumn

NOW = sa.func.now()
CLOCK = sa.func.clock_timestamp()  # Unlike `NOW`, it moves on inside a transaction.


def const(value: str | int) -> sa.ColumnElement[Any]:
    """Written into the statement. A prepared plan cannot match a parameter to a partial index."""
    literal = sa.literal(value)
    text = literal.compile(compile_kwargs={"literal_binds": True}).string
    return sa.literal_column(text, literal.type)


def condition(sql: str) -> sa.ColumnElement[bool]:
    """For one that is clearer in plain SQL."""
    return sa.literal_column(" ".join(sql.split()), sa.Boolean)


def param(name: str, type: Any = None) -> sa.BindParameter[Any]:
    """In an UPDATE, the name of one of the table's columns can only mean its new value."""
    return sa.bindparam(name, type_=type)


def id_starts_with(column: sa.Column[Any], prefix: str) -> sa.ColumnElement[bool]:
    """For a UUID of which a person has typed four digits or more."""
    digits = prefix.strip().replace("-", "")
    if not re.fullmatch(r"[0-9a-fA-F]{4,32}", digits):
        return sa.false()
    return column.between(digits.ljust(32, "0"), digits.ljust(32, "f"))


def params_for(
    table: sa.Table, names: Iterable[str], prefix: str = ""
) -> dict[str, sa.ColumnElement[Any]]:
    return {name: param(prefix + name, table.c[name].type) for name in names}


def field_names(row_class: type) -> list[str]:
    return [field.name for field in fields(row_class)]


def columns_of(table: sa.Table, row_class: type) -> list[NamedColumn[Any]]:
    """Those that a dataclass has fields for. Never `*`: a newer schema may have more."""
    found = (table.c[name] for name in field_names(row_class) if name in table.c)
    # A label on each would make a statement too long for psycopg to keep it parsed.
    return [each if each.key == each.name else each.label(each.key) for each in found]


def as_json(value: Any) -> Json:
    """For a parameter of plain SQL. A table's own column needs none of this."""
    return Json(value, json.dumps)
