"""`query_database`."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice
from typing import Annotated, Any, TypedDict

from pydantic import Field
from pydantic_core import to_jsonable_python

from matins import File, SkillError, skill
from matins.db import foreign
from matins.errors import MatinsError, suggest
from matins.payloads import format_bytes
from matins.skills import SkillFunction
from matins_worker.skills.everyday.loading import described
from matins_worker.skills.everyday.statements import one_query

_MOST_SHOWN = 100
_MOST_ATTACHED = 100_000
_SPARE_SECONDS = 30  # To connect, and to write the file.


class Database(TypedDict):
    url: str
    seconds: float
    refusal: str | None  # Why this job may not use it. It then has no URL.


def skills(databases: dict[str, Database], most_bytes: int) -> list[SkillFunction[..., Any]]:
    seconds = max(each["seconds"] for each in databases.values()) + _SPARE_SECONDS
    # The model needs the dialect to write its SQL.
    known = ", ".join(f"{n} ({foreign.dialect_of(each['url'])})" for n, each in databases.items())

    def choose(name: str | None) -> tuple[str, Database]:
        if name is None and len(databases) > 1:
            raise SkillError(f"Say which `database`: {', '.join(databases)}.")
        if (name := name or next(iter(databases))) not in databases:
            raise SkillError(f"There is no database {name!r}; {suggest(name, databases)}")
        if why := databases[name]["refusal"]:
            raise SkillError(why)
        return name, databases[name]

    @skill.read(timeout=f"{seconds:.3f}s")
    @described(f"Run one read-only SELECT, and get up to {_MOST_SHOWN} rows. Databases: {known}.")
    def query_database(
        *,
        database: str | None = None,
        query: Annotated[str, Field(max_length=100_000)],
        params: Annotated[
            dict[str, Any] | None, Field(description="A value for each :name in the query.")
        ] = None,
        attach: Annotated[
            str | None, Field(description="A name such as rows.csv, to send people all the rows.")
        ] = None,
    ) -> dict[str, Any]:
        name, chosen = choose(database)
        if attach:
            _check_file_name(attach)
        statement = one_query(query, values := params or {})
        most = _MOST_ATTACHED if attach else _MOST_SHOWN
        source = foreign.Source(f"the database {name}", chosen["url"], chosen["seconds"])
        try:
            with foreign.querying(source, statement, values, most + 1) as (columns, found):
                rows = _all(found, most_bytes) if attach else list(islice(found, most + 1))
        except MatinsError as error:
            raise SkillError(str(error)) from None
        file = File.csv(attach, rows, columns) if attach and rows else None
        if file and len(file.content) > most_bytes:
            raise _too_large(format_bytes(most_bytes))
        shown = [dict(zip(columns, map(_json, row), strict=True)) for row in rows[:_MOST_SHOWN]]
        return {
            "columns": columns,
            "rows": shown,
            "row_count": len(rows) if len(rows) <= most else None,
            "more_rows": len(rows) > _MOST_SHOWN,
            "file": file,
        }

    return [query_database]


def _check_file_name(name: str) -> None:
    try:
        File(name, b"")
    except ValueError as error:
        raise SkillError(f"attach: {error}") from None
    if not name.lower().endswith(".csv"):
        raise SkillError(f"attach: the file is a CSV, so end its name with .csv, not as {name!r}")


def _all(found: Iterator[Sequence[Any]], most_bytes: int) -> list[Sequence[Any]]:
    """Stops as soon as they cannot fit in a file."""
    rows: list[Sequence[Any]] = []
    size = 0
    for row in found:
        rows.append([value.hex() if isinstance(value, bytes) else value for value in row])
        if len(rows) > _MOST_ATTACHED:
            raise _too_large(f"{_MOST_ATTACHED:,} rows")
        if (size := size + sum(len(v) for v in rows[-1] if isinstance(v, str))) > most_bytes:
            raise _too_large(format_bytes(most_bytes))
    return rows


def _too_large(limit: str) -> SkillError:
    return SkillError(
        f"The result is over an attachment's limit of {limit}. Select fewer rows or columns."
    )


def _json(value: Any) -> Any:
    """A sum is a Decimal, and a template must be able to compare it. No digit is lost for that."""
    if isinstance(value, Decimal) and value.is_finite() and value.adjusted() < 100:
        if value == int(value):
            return int(value)
        if Decimal(repr(float(value))) == value:
            return float(value)
    return to_jsonable_python(value, fallback=str, bytes_mode="hex")
