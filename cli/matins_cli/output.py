"""Printing. Whatever came from a model, a skill or a user is shown as text, never as markup."""

import io
import logging
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from matins.payloads import report_json

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_GAP, _LEAST_WRAPPED = 2, 20
_STYLES = {
    **dict.fromkeys(
        ("acted", "ok", "sent", "created", "updated", "restored", "passed", "done", "approved"),
        "green",
    ),
    **dict.fromkeys(
        (
            "blocked",
            "partial",
            "waiting",
            "unknown",
            "removed",
            "warning",
            "paused",
            "held",
            "kept",
            "rejected",
            "diverged",
            "unfinished",
        ),
        "yellow",
    ),
    **dict.fromkeys(("failed", "error", "halted", "overdue", "critical"), "red"),
    **dict.fromkeys(("running", "queued"), "cyan"),
    **dict.fromkeys(
        ("skipped", "cancelled", "unchanged", "duplicate", "stopped", "muted", "resolved"), "dim"
    ),
    "disabled": "dim",
}


def set_up() -> None:
    import structlog

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # A command says what went wrong in its own words. The services turn their logs back on.
    logging.getLogger().addHandler(logging.NullHandler())
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())


def text(value: object, style: str = "") -> Text:
    if isinstance(value, Text):
        return value
    if isinstance(value, datetime):
        value = f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z"
    return Text(_CONTROL.sub("\ufffd", "" if value is None else str(value)), style)


def status(word: str | None, reason: str | None = None) -> Text:
    style = _STYLES.get("partial" if reason == "partial" else word or "", "")
    return text(f"{word} ({reason})" if reason else word, style)


def say(*parts: object) -> None:
    _console().print(Text.assemble(*map(text, parts)), soft_wrap=True)


def note(message: str) -> None:
    """For the reader, beside the data."""
    say(text(message, "dim"))


def warn(message: str) -> None:
    _complain("warning", "yellow", message)


def error(message: str) -> None:
    _complain("error", "red", message)


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    header: bool = True,
    numbers: Sequence[str] = (),
    spare: Sequence[str] = (),
) -> None:
    """Only the last column wraps, and no cell is cut. `numbers` are the headings of those that line
    up on the right, and `spare` of those that a narrow terminal does without, in that order.
    """
    console, cells = _console(), [[*map(text, row)] for row in rows]
    columns = {heading: [row[n] for row in cells] for n, heading in enumerate(headings)}
    left_out = []
    for heading in (heading for heading in spare if heading in columns):
        if _least_width(columns) > console.width:
            del columns[heading]
            left_out.append(heading)
    console.width = max(console.width, _least_width(columns))
    grid = Table(box=None, pad_edge=False, show_header=header, header_style="bold")
    for heading in columns:
        side: Any = "right" if heading in numbers else "left"
        grid.add_column(heading, justify=side, no_wrap=heading != [*columns][-1], overflow="fold")
    for row in zip(*columns.values(), strict=True):
        grid.add_row(*row)
    with console.capture() as drawn:
        console.print(grid)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()), flush=True)
    if left_out:
        note(f"A wider terminal, or a pipe, also shows {', '.join(left_out)}.")


def _least_width(columns: Mapping[str, Sequence[Text]]) -> int:
    *fixed, last = (
        max(len(heading), *(cell.cell_len for cell in cells), 0) + _GAP
        for heading, cells in columns.items()
    )
    return sum(fixed) + min(last - _GAP, _LEAST_WRAPPED)


def print_json(data: Any) -> None:
    print(report_json(data, indent=2))


def _complain(label: str, style: str, message: str) -> None:
    for line in message.splitlines():
        Console(stderr=True).print(text(f"{label}: ", style) + text(line), soft_wrap=True)


def _console() -> Console:
    # In a pipe, keep each row on one line for grep.
    return Console(width=None if sys.stdout.isatty() else 1000)
