"""A CSV file of instances, however a spreadsheet has saved it. Pure."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from matins.definitions.variables import typed

_DELIMITERS = ",;\t|"
_TOTALS = ("total", "totals", "subtotal", "sum", "summe", "合计", "总计")
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(E[-+]0[0-9])?")
_DECIMAL_COMMA = re.compile(r"-?(0,[0-9]+|[1-9][0-9]*,([0-9]{1,2}|[0-9]{4,}))")
# Each of these is what a spreadsheet makes of a number or a date, and has two readings.
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
_FORMATTED = re.compile(
    r"""-?[1-9][0-9]{0,2}([,'\s][0-9]{3})+([.,][0-9]+)? | -?[0-9.]+,[0-9]+
        | [0-9][.,0-9]*E\+[1-9][0-9]+ | [0-9]{1,2}([/.-])[0-9]{1,2}\3([0-9]{2}){1,2}(\ [0-9:]+)?""",
    re.VERBOSE,
)


class SheetMistake(Exception):
    """Its arguments are the message, and the line or None."""


@dataclass(frozen=True)
class Row:
    line: int
    name: str
    values: dict[str, Any]
    faults: list[str]  # Of its cells.


def read_rows(text: str, defaults: Mapping[str, Any], known: Collection[str]) -> Iterator[Row]:
    """A var's default says what type its cells have. A heading may be one of the `known` names in
    another case. Raises SheetMistake, where there is no going on.
    """
    delimiter, headings, lines = _table(text)
    columns = _columns(*headings, {_plain(name): name for name in (*sorted(known), "name")})
    for line, cells in lines:
        named = {column: cell for column, cell in zip(columns, cells, strict=False) if cell}
        if "" in named or any(cells[len(columns) :]):
            fix = f"give its column a heading, or put quotes around a value that has {delimiter!r}"
            raise SheetMistake(f"a value is under no heading; {fix}", line)
        if not (name := named.pop("name", "")):
            raise SheetMistake("this row has no `name`; give it one, or delete the row", line)
        if name.lower() in _TOTALS:
            raise SheetMistake(f"{name} looks like a row of sums; delete it, or rename it", line)
        values, faults = {}, []
        for column, cell in named.items():
            try:
                values[column] = _value(cell, defaults.get(column), decimal_comma=delimiter == ";")
            except ValueError as error:
                faults.append(f"{column}: {error}")
        yield Row(line, name, values, faults)


Line = tuple[int, list[str]]


def _table(text: str) -> tuple[str, Line, list[Line]]:
    """The headings are the first row with a `name` cell, and whatever is above them is a title."""
    physical = io.StringIO(text, newline="").readlines()
    for above, line in enumerate(physical):
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            if "name" in (_plain(cell.strip(' "')) for cell in line.split(delimiter)):
                headings, *rows = _lines(physical, above, delimiter)
                return delimiter, headings, rows
    raise SheetMistake("no column is headed `name`; add one, with each instance's name in it", 1)


def _lines(physical: list[str], above: int, delimiter: str) -> Iterator[Line]:
    reader = csv.reader(physical[above:], delimiter=delimiter, skipinitialspace=True, strict=True)
    start = above + 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield start, cells
            start = above + reader.line_num + 1
    except csv.Error as error:
        raise SheetMistake(f"not valid CSV ({error}); look at this row's quotes", start) from None


def _columns(line: int, headings: list[str], known: Mapping[str, str]) -> list[str]:
    def var(heading: str) -> str:
        in_camel_case = heading[:1].islower() and heading.isidentifier()
        return known.get(_plain(heading), heading if in_camel_case else _plain(heading))

    columns = [*map(var, headings)]
    for column in filter(None, columns):
        if columns.count(column) > 1:
            raise SheetMistake(f"two columns are headed {column!r}; keep one", line)
    return columns


def _plain(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


def _value(cell: str, default: Any, *, decimal_comma: bool) -> Any:
    if isinstance(default, str):
        return cell
    if isinstance(default, list | dict):
        raise ValueError("its default is a list or a mapping, which a cell cannot hold; use YAML")
    if decimal_comma and _DECIMAL_COMMA.fullmatch(cell):
        cell = cell.replace(",", ".")
    elif _FORMATTED.fullmatch(cell) or (decimal_comma and _THOUSANDS.fullmatch(cell)):
        raise ValueError(
            f"{cell!r} can be read in more than one way. Write a number as 1234.5 and a date as "
            "2027-06-30 or, to keep it as text, give the job's `vars` a default for it in quotes"
        )
    value = typed(cell)
    is_phone = cell.startswith("+") and default is None
    if isinstance(value, str) and _NUMBER.fullmatch(cell) and not is_phone:
        value = float(cell)
    if isinstance(value, float) and value.is_integer():  # A sheet may show 90 as 90.00.
        value = int(value)
    if isinstance(default, bool) and not isinstance(value, bool):
        raise ValueError(f"expected true or false, as its default is, got {cell!r}")
    if isinstance(default, int | float) and isinstance(value, str):
        raise ValueError(f"expected a plain number, as its default is, got {cell!r}")
    return value
