"""When a job's slots fall. They come back in UTC, and a clock can run out of them."""

import heapq
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import takewhile, tee
from zoneinfo import ZoneInfo

from matins.definitions.timing.calendars import Calendar
from matins.definitions.timing.cron import Rule
from matins.durations import format_duration
from matins.errors import MatinsError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
TICK = timedelta(microseconds=1)
_DAY = timedelta(days=1)
# If the clocks are about to go back, wall times just passed will come round again.
_LOOK_AHEAD = (timedelta(), timedelta(hours=3))
# A search that finds no slot in this long gives up.
_HORIZON = 30 * 365 * _DAY


class Clock(ABC):
    """Its `str` says in words when it fires."""

    @property
    @abstractmethod
    def period(self) -> timedelta:
        """The shortest gap between two slots."""

    @abstractmethod
    def after(self, moment: datetime) -> Iterator[datetime]:
        """The slots strictly later than `moment`, in order."""

    def next(self, moment: datetime) -> datetime | None:
        return next(self.after(moment), None)

    def between(self, start: datetime, end: datetime) -> Iterator[datetime]:
        """The slots from `start` up to, but not including, `end`."""
        return takewhile(end.__gt__, self.after(start - TICK))

    def count(self, start: datetime, end: datetime) -> int:
        """How many `between` would give."""
        return sum(1 for _ in self.between(start, end))

    def before(self, moment: datetime) -> datetime | None:
        """The last slot strictly earlier than `moment`."""
        span = self.period
        while not (last := deque(self.between(moment - span, moment), 1)) and span < _HORIZON:
            span *= 2
        return last[0] if last else None


@dataclass(frozen=True)
class Every(Clock):
    """Aligned to the Unix epoch, so that every beat agrees on the slots."""

    interval: timedelta

    @property
    def period(self) -> timedelta:
        return self.interval

    def after(self, moment: datetime) -> Iterator[datetime]:
        slot = moment.astimezone(UTC) - (moment - EPOCH) % self.interval
        while True:
            slot += self.interval
            yield slot

    def count(self, start: datetime, end: datetime) -> int:
        return max(0, (EPOCH - start) // self.interval - (EPOCH - end) // self.interval)

    def __str__(self) -> str:
        return f"Every {format_duration(self.interval)}"


@dataclass(frozen=True)
class Once(Clock):
    slot: datetime
    zone: ZoneInfo

    @property
    def period(self) -> timedelta:
        """It has none, but the defaults for its grace and its deadline need one."""
        return timedelta(hours=1)

    def after(self, moment: datetime) -> Iterator[datetime]:
        if self.slot > moment:
            yield self.slot

    def __str__(self) -> str:
        return f"Once, at {self.slot.astimezone(self.zone):%Y-%m-%d %H:%M:%S} ({self.zone})"


@dataclass(frozen=True)
class Cron(Clock):
    rule: Rule
    zone: ZoneInfo

    @property
    def period(self) -> timedelta:
        return self.rule.shortest_gap

    def after(self, moment: datetime) -> Iterator[datetime]:
        # cronsim only ever sees wall-clock time. Given a zone, it can answer with a past time
        # inside the autumn fold, and it drops slots where the clocks move by half an hour.
        last = moment.astimezone(UTC)
        offsets = [(last + ahead).astimezone(self.zone).utcoffset() for ahead in _LOOK_AHEAD]
        start = last.replace(tzinfo=None) + min(offset or timedelta() for offset in offsets)
        for slot in self._instants(self.rule.after(start)):
            if slot > last:
                yield (last := slot)

    def _instants(self, wall_times: Iterator[datetime]) -> Iterator[datetime]:
        """Debian's daylight-saving rule, for every dialect.

        A job with a fixed hour and minute runs once in a repeated hour, and at the end of a
        skipped one. A job with * in either field follows the clock on the wall.
        """
        if self.rule.fixed_time:
            return (instant_of(wall, self.zone) for wall in wall_times)
        first, second = tee(wall_times)
        return heapq.merge(
            filter(None, (_instant(wall, self.zone, fold=0) for wall in first)),
            filter(None, (_instant(wall, self.zone, fold=1) for wall in second)),
        )

    def count(self, start: datetime, end: datetime) -> int:
        """A day at a time, so that a long outage of a fast clock is quick to measure."""
        total = 0
        for day, first, last in _days(self.zone, start, end):
            nearby = midnight(day + 2 * _DAY, self.zone) - midnight(day - _DAY, self.zone)
            if last - first == _DAY and nearby == 3 * _DAY:
                total += self.rule.times_a_day * any(self.between(first, last))
            else:
                total += super().count(first, last)
        return total

    def __str__(self) -> str:
        return f"{self.rule} ({self.zone})"


@dataclass(frozen=True)
class OnWorkingDays(Clock):
    """A day that the calendar cannot speak for keeps its slots, so that they fail aloud."""

    clock: Clock
    calendar: Calendar
    zone: ZoneInfo

    @property
    def period(self) -> timedelta:
        return self.clock.period

    def after(self, moment: datetime) -> Iterator[datetime]:
        slots = self.clock.after(moment)
        while slot := next(slots, None):
            if self._has_slots(day := slot.astimezone(self.zone).date()):
                yield (moment := slot)
            elif slot - moment < _HORIZON:
                slots = self.clock.after(max(slot, midnight(day + _DAY, self.zone) - TICK))
            else:
                return

    def count(self, start: datetime, end: datetime) -> int:
        days = _days(self.zone, start, end)
        return sum(self.clock.count(a, b) for day, a, b in days if self._has_slots(day))

    def doubt(self, slot: datetime) -> str | None:
        """Why nobody can say whether this slot should run, if that is so."""
        return self.calendar.gap(slot.astimezone(self.zone).date())

    def _has_slots(self, day: date) -> bool:
        return bool(self.calendar.gap(day)) or self.calendar.is_working(day)

    def __str__(self) -> str:
        where = f" in {self.calendar.country}" if self.calendar.country else ""
        return f"{self.clock}, on working days{where} only"


def instant_of(wall: datetime, zone: ZoneInfo) -> datetime:
    """The first time that the wall clock shows this, or the end of the gap that skips it."""
    while not (instant := _instant(wall, zone, fold=0)):
        wall = wall.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return instant


def midnight(day: date, zone: ZoneInfo) -> datetime:
    return instant_of(datetime.combine(day, time()), zone)


def _instant(wall: datetime, zone: ZoneInfo, fold: int) -> datetime | None:
    """None for a time that the clocks skip."""
    instant = wall.replace(tzinfo=zone, fold=fold).astimezone(UTC)
    return instant if instant.astimezone(zone).replace(tzinfo=None) == wall else None


def _days(
    zone: ZoneInfo, start: datetime, end: datetime
) -> Iterator[tuple[date, datetime, datetime]]:
    """A stretch of time, cut at each local midnight."""
    day = start.astimezone(zone).date()
    while start < end:
        stop = min(max(start, midnight(day + _DAY, zone)), end)
        yield day, start, stop
        day, start = day + _DAY, stop


def parse_time(value: object) -> datetime:
    """An ISO time, with or without an offset. Raises ValueError."""
    try:
        moment = datetime.fromisoformat(str(value).strip())
        if not 1970 < moment.year < 9000:
            raise ValueError
    except ValueError:
        raise ValueError(
            f"expected an ISO time such as 2027-01-31T09:00+08:00, got {str(value)!r}"
        ) from None
    return moment


def in_zone(moment: datetime, zone: ZoneInfo) -> datetime:
    """In UTC. A time with no offset is read in `zone`."""
    return moment.astimezone(UTC) if moment.tzinfo else instant_of(moment, zone)


def read_time(name: str, text: str, zone: ZoneInfo) -> datetime:
    """One that a person has typed. `name` is the option that an error blames."""
    try:
        return in_zone(parse_time(text), zone)
    except ValueError as error:
        raise MatinsError(f"{name}: {error}") from None
