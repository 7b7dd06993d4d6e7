"""Durations as people write them: 500ms, 30s, 5m, 2h, 1d, and sums such as 1h30m."""

import re
from datetime import timedelta

_UNIT_MS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_PART = r"([0-9]+(?:\.[0-9]+)?) ?(ms|s|m|h|d) ?"
DURATION_PATTERN = f"^(0|({_PART})+)$"
_LONGEST_MS = 3650 * _UNIT_MS["d"]


def parse_duration(value: object) -> timedelta:
    text = str(value).strip()
    if text == "0":
        return timedelta()
    if not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError(f"expected a duration such as 500ms, 30s, 5m, 2h or 1d, got {value!r}")
    total = sum(float(number) * _UNIT_MS[unit] for number, unit in re.findall(_PART, text))
    if total > _LONGEST_MS:
        raise ValueError(f"{text} is longer than the limit of 3650d")
    return timedelta(milliseconds=round(total))


def format_duration(duration: timedelta) -> str:
    """The inverse of `parse_duration`, to the millisecond."""
    rest = round(duration / timedelta(milliseconds=1))
    text = ""
    for unit, size in _UNIT_MS.items():
        count, rest = divmod(rest, size)
        if count:
            text += f"{count}{unit}"
    return text or "0s"
