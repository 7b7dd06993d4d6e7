"""A file that a skill returns."""

import csv
import io
import json
import mimetypes
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Number
from typing import Any, Self

_NAME = re.compile(r"[^./\\][^/\\]{0,99}")
# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")


class File:
    """Return one, alone or inside a dict or a list. It goes out with the run's message."""

    def __init__(self, name: str, content: bytes | str, content_type: str | None = None) -> None:
        if not (_NAME.fullmatch(name) and name.isprintable()):
            raise ValueError(
                f"cannot name a file {name!r}: use up to 100 characters, such as report.csv, "
                "with no folder and no dot at the start"
            )
        if not isinstance(content, str | bytes | bytearray):
            raise TypeError(f"a file's content is bytes or text, not {type(content).__name__}")
        if content_type and not re.fullmatch(r"[\w.+-]+/[\w.+-]+", content_type, re.ASCII):
            raise ValueError(f"expected a content type such as image/png, got {content_type!r}")
        guessed, compression = mimetypes.guess_type(name)
        self.name = name
        self.content = content.encode(errors="replace") if isinstance(content, str) else content
        self.content_type = (
            content_type or (None if compression else guessed) or "application/octet-stream"
        )

    @classmethod
    def csv(
        cls,
        name: str,
        rows: Iterable[Mapping[str, Any] | Sequence[Any]],
        columns: Sequence[str] | None = None,
    ) -> Self:
        """Rows are dicts, or lists in the order of `columns`. No cell can become a formula."""
        rows = list(rows)
        if columns is None:
            columns = list({key: None for row in rows if isinstance(row, Mapping) for key in row})
        writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
        for row in [columns, *rows] if columns else rows:
            cells = map(row.get, columns) if isinstance(row, Mapping) else row
            writer.writerow(map(_cell, [row] if isinstance(row, str) else cells))
        # Without the byte order mark, Excel reads UTF-8 in the machine's own code page.
        return cls(name, text.getvalue().encode("utf-8-sig", errors="replace"), "text/csv")

    def __repr__(self) -> str:
        return f"File({self.name!r}, {len(self.content):,} bytes)"


def _cell(value: Any) -> Any:
    if value is None or isinstance(value, Number):
        return value
    if isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return f"'{value}" if _FORMULA.match(str(value)) else str(value)
