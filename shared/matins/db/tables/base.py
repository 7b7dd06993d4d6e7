"""What the tables are declared with."""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()

Id = sa.Uuid(as_uuid=False)
Time = sa.DateTime(timezone=True)
OptionalJson = sa.JSON(none_as_null=True)


def table(name: str, *columns: sa.Column[Any]) -> sa.Table:
    return sa.Table(name, metadata, *columns, implicit_returning=False)


def primary(name: str, type: Any) -> sa.Column[Any]:
    # The database fills in whichever part of a key an insert leaves out.
    return sa.Column(name, type, sa.FetchedValue(), primary_key=True, autoincrement=False)


def required(name: str, type: Any, *, stored_as: str | None = None) -> sa.Column[Any]:
    return sa.Column(stored_as or name, type, key=name, nullable=False)


def optional(name: str, type: Any, *, stored_as: str | None = None) -> sa.Column[Any]:
    return sa.Column(stored_as or name, type, key=name)
