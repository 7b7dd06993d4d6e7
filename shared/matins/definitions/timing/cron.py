"""A cron expression once its dialect is settled: its times on the wall, and what it means."""

import re
from calendar import SATURDAY, SUNDAY, monthrange
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import islice, pairwise, takewhile

from cronsim import CronSim
from cronsim.explain import Expression, join, ordinal

# The days that cronsim lacks: L-3, the weekday nearest a day (15W), and both at once (L-3W).
MOVED_DAY = re.compile(r"(?:L-(?P<back>[0-9]+)|(?P<day>[0-9]+)(?=W))(?P<w>W)?")
_LONG_AGO = datetime.fromisoformat("1970-01-01")


@dataclass(frozen=True, kw_only=True)
class Rule:
    """The fields are in cronsim's syntax. The constructor raises CronSimError."""

    second: str
    minute: str
    hour: str
    day: str
    month: str
    weekday: str
    moved_days: tuple[str, ...]
    both_days: bool  # A date must match both day fields, and not just one.
    years: tuple[int, ...] | None
    fixed_time: bool  # It names its hours and minutes, which matters when the clocks change.

    def __post_init__(self) -> None:
        _WallTimes(self, _LONG_AGO)

    def after(self, wall: datetime) -> Iterator[datetime]:
        """Times with no zone, strictly later than `wall`."""
        if self.years is None:
            yield from _WallTimes(self, wall)
        for year in self.years or ():
            eve = _LONG_AGO.replace(year=year) - timedelta(seconds=1)
            end = _LONG_AGO.replace(year=year + 1)
            if wall < end:
                yield from takewhile(end.__gt__, _WallTimes(self, max(wall, eve)))

    @cached_property
    def ever_fires(self) -> bool:
        return any(self.after(_LONG_AGO - timedelta(seconds=1)))

    @cached_property
    def shortest_gap(self) -> timedelta:
        gaps = (b - a for a, b in pairwise(islice(_WallTimes(self, _LONG_AGO), 64)))
        return min(gaps, default=timedelta(days=365))

    @cached_property
    def times_a_day(self) -> int:
        parsed = _WallTimes(self, _LONG_AGO)
        return len(parsed.seconds) * len(parsed.minutes) * len(parsed.hours)

    @property
    def meaning(self) -> Hashable:
        """Equal for two readings of one expression that pick the same days."""
        parsed = _WallTimes(self, _LONG_AGO)
        weekdays = frozenset(
            day % 7 if isinstance(day, int) else (day[0] % 7, day[1]) for day in parsed.weekdays
        )
        return weekdays, self.both_days

    def __str__(self) -> str:
        """In words."""
        plain_days = [self.day] if self.day else []
        day = ",".join([*plain_days, "L"] if self.moved_days else plain_days)
        fields = [self.second, self.minute, self.hour, day, self.month, self.weekday]
        expression = Expression(fields)
        expression.day_and = self.both_days
        if not self.both_days and (expression.day.star or expression.dow.star):
            expression = Expression([*fields[:3], "*", self.month, "*"])
        words = expression.explain()
        if self.moved_days:
            moved = [_moved_in_words(term) for term in self.moved_days]
            moved += ["the last day"] * ("L" in self.day.split(","))
            words = words.replace("the last day", join(moved))
        if years := self.years:
            listed = join([*map(str, years)] if len(years) < 5 else [*map(str, years[:3]), "so on"])
            words += f", in {listed}" + f" to {years[-1]}" * (len(years) >= 5)
        for wrong, right in (("1th", "1st"), ("2th", "2nd"), ("3th", "3rd")):
            words = re.sub(rf"(?<=[2-5]){wrong}", right, words)
        return words


class _WallTimes(CronSim):
    def __init__(self, rule: Rule, start: datetime) -> None:
        # cronsim rejects 31 February even where the weekday is an alternative, so the days go in
        # beside a weekday field that has no star.
        weekday = rule.weekday.replace("*", "0-7")
        day = rule.day or ("1" if rule.moved_days else "?")
        super().__init__(
            f"{rule.second} {rule.minute} {rule.hour} {day} {rule.month} {weekday}", start
        )
        self.day_and = rule.both_days
        self.days = self.days if rule.day else set()
        self._moved_days = rule.moved_days

    def match_dom(self, d: date) -> bool:
        return super().match_dom(d) or any(_moved(term, d) == d.day for term in self._moved_days)


def _parts(term: str) -> tuple[str | None, str | None, str | None]:
    match = MOVED_DAY.fullmatch(term)
    assert match
    return match["day"], match["back"], match["w"]


def _moved(term: str, month: date) -> int:
    """The day that the term picks. The nearest weekday is never in the month before."""
    named, back, to_weekday = _parts(term)
    day = int(named) if named else monthrange(month.year, month.month)[1] - int(back or 0)
    weekday = month.replace(day=day).weekday() if to_weekday else None
    if weekday == SATURDAY:
        return day - 1 if day > 1 else 3
    return day + (weekday == SUNDAY)


def _moved_in_words(term: str) -> str:
    named, back, to_weekday = _parts(term)
    day = f"the {ordinal(int(named))} day" if named else f"the last day but {back}"
    return f"the weekday nearest {day}" if to_weekday else day
