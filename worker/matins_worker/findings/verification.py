"""Finds the numbers and identifiers in a summary that nothing in the run supports. Pure.

A false alarm costs a turn and some trust, so counts, rounding and changes of unit all pass.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import permutations
from typing import Any

from matins_worker.findings.excerpts import occurrences

_TOKEN = re.compile(r"/?\w(?:[\w./:@-]|(?<=\d),(?=\d{3}(?!\d)))*%?", re.ASCII)
_NUMBER = re.compile(r"\d{1,30}(?:\.\d{1,30})?", re.ASCII)
_APART = re.compile(
    rf"(?:(?<![a-z\d])|(?<=\d[a-z])){_NUMBER.pattern}", re.ASCII
)  # Not as in `r19x`.
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_GROUPED = re.compile(r"(?<!\d)\d{1,3}(?:,\d{3}){1,9}(?:\.\d{1,30})?", re.ASCII)
# 93%, 1.5GB, 3rd, 24-hour; and several, as in 3/5, 10-12 and 03:15.
_AMOUNTS = re.compile(r"[\d.,/:-]+(%|[a-z]{1,7}(/s)?|(-[a-z]+)+)?|\d+h\d+m|[\d-]+t[\d:.]+z?")
_NAME = re.compile(r"\d|_|@|^/|[a-z]{2}\.[a-z]{2}")
_JARGON = re.compile(r"[1-5]xx|p\d\d|ipv[46]|k8s|s3|ec2")
_SIZES = [base**power for base in (1000, 1024) for power in (1, 2, 3, 4)]
_SPANS = [1000, 60, 24, 3600, 1440, 86_400, 60_000]
# By how a number's unit starts: what it may have been multiplied or divided by.
_UNITS = (
    (re.compile(r"%|percent"), [100]),
    (re.compile(r"[kmgt]i?b?\b|(kilo|mega|giga|tera)|thousand|[mb]illion|bytes?\b"), _SIZES),
    (re.compile(r"(ms|[smhd])\b|(milli)?sec|min|hour|hrs?\b|day|[秒分小天]"), _SPANS),
)
_FEW = 10  # Up to here, any count of some of a list's items passes.
_MOST_IN_A_RECORD = 6


class Facts:
    """All that a run was given and has read."""

    def __init__(self, values: Sequence[Any], calls: int) -> None:
        self._texts: list[str] = []
        self._counts = {0, 1, calls}
        self._derived: set[float] = set()
        for value in values:
            self._note(value)

    def unverified(self, summary: str) -> list[str]:
        found = (
            (match[0].rstrip("./:@-"), summary[match.end() : match.end() + 12].strip().lower())
            for match in _TOKEN.finditer(summary)
        )
        return list(dict.fromkeys(word for word, rest in found if not self._supports(word, rest)))

    def _supports(self, word: str, rest: str) -> bool:
        word = word.lower()
        if _JARGON.fullmatch(word) or not _NAME.search(word):
            return True
        if (date := _DATE.match(word)) and date[0] not in self._text:
            return False
        if amounts := _AMOUNTS.fullmatch(word):
            unit = (amounts[1] or rest).lstrip("-")
            numbers = _NUMBER.findall(word.replace(",", ""))
            if all(self._has_number(number, unit) for number in numbers):
                return True
            if len(numbers) == 1:
                return False
        # `db-1/db-2` and `orders.email` each join two names.
        return self._has(word) or all(map(self._has, re.split(r"(?<=[a-z])\.(?=[a-z])|[/:]", word)))

    def _has(self, word: str) -> bool:
        return not word or next(occurrences(word, self._text), None) is not None

    def _has_number(self, written: str, unit: str) -> bool:
        value, (whole, _, decimals) = float(written), written.partition(".")
        if value in self._counts or (not decimals and value <= min(_FEW, max(self._counts))):
            return True
        # 12,000 may be 12,345, but 100 is no 140.
        zeros = min(len(whole) - len(whole.rstrip("0")), max(len(whole) - 2, 0))
        step = 10.0 ** (-len(decimals) if decimals else zeros)
        scales = next((scales for pattern, scales in _UNITS if pattern.match(unit)), [])
        return any(
            self._has_between(
                (value - step / 2) * factor * (1 - 1e-15), (value + step * 0.999) * factor
            )
            for factor in (1, *scales, *(1 / scale for scale in scales))
        )

    def _has_between(self, low: float, high: float) -> bool:
        """It was rounded to the nearest, or down."""
        at = bisect_left(self._numbers, low)
        return at < len(self._numbers) and self._numbers[at] <= high

    @cached_property
    def _text(self) -> str:
        return "\n".join(self._texts).lower()

    @cached_property
    def _numbers(self) -> list[float]:
        grouped = (each.replace(",", "") for each in _GROUPED.findall(self._text))
        return sorted({*map(float, {*_APART.findall(self._text), *grouped}), *self._derived})

    def _note(self, value: Any) -> None:
        if isinstance(value, dict):
            self._texts += map(str, value)
            self._derived.update(_derived([*value.values()]))
        if isinstance(value, dict | list):
            items = [*value.values()] if isinstance(value, dict) else value
            if isinstance(value, list) or len({type(item) for item in items}) == 1:
                self._counts |= {len(items), *Counter(_cells(items)).values()}
            for item in items:
                self._note(item)
        elif value is not None:
            self._texts.append(text := str(value))
            self._counts.add(text.count("\n") + 1)


def _cells(items: list[Any]) -> Iterator[tuple[object, object]]:
    """So that `how many rows have this value` can be counted."""
    for item in items:
        cells = item.items() if isinstance(item, dict) else [(None, item)]
        yield from (cell for cell in cells if not isinstance(cell[1], dict | list))


def _derived(fields: list[Any]) -> Iterator[float]:
    """One field of a record as a share of another, and the gap between them."""
    numbers = [field for field in fields if type(field) in (int, float) and 0 < field < 1e30]
    for part, whole in permutations(numbers[:_MOST_IN_A_RECORD], 2):
        if part < whole:
            yield from (part / whole, 1 - part / whole, whole - part)
