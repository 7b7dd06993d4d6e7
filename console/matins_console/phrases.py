"""Values as people read them, for the templates. None of these returns markup."""

import json
from collections.abc import Callable
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any
from urllib.parse import quote

from matins.definitions.prices import format_cost

MUTE_DURATIONS = {"1h": "an hour", "8h": "8 hours", "1d": "a day", "7d": "a week"}
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))


def span(length: timedelta | float) -> str:
    seconds = abs(length.total_seconds() if isinstance(length, timedelta) else length)
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    unit, size = next((each for each in _UNITS if seconds >= each[1]), _UNITS[-1])
    return f"{seconds / size:.{1 if seconds < 10 * size else 0}f} {unit}".replace(".0 ", " ")


def relative(moment: datetime, now: datetime) -> str:
    seconds = abs((moment - now).total_seconds())
    unit, size = next((each for each in _UNITS[:-1] if seconds >= 2 * each[1]), _UNITS[-1])
    amount = f"{seconds // size:.0f} {unit}"
    return f"in {amount}" if moment > now else f"{amount} ago"


def text_of(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


def unescaped(arguments: str) -> str:
    """A model may write each character of its JSON as an escape."""
    try:
        return json.dumps(json.loads(arguments), ensure_ascii=False)
    except (ValueError, RecursionError):
        return arguments


def one_line(value: Any, most: int = 140) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= most else f"{text[:most]}…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def digest(text: str) -> str:
    """For the id of an element."""
    return sha256(text.encode(errors="replace")).hexdigest()[:16]


FILTERS: dict[str, Callable[..., str]] = {
    **{
        each.__name__: each
        for each in (span, relative, text_of, unescaped, one_line, counted, digest)
    },
    "number": lambda number: f"{number:,}",
    "money": lambda amount: f"{amount:,.2f}" if amount >= 1 else format_cost(amount),
    "segment": lambda text: quote(text, safe=""),
}
