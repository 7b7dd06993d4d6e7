"""When a job's slots fall. Pure: the time is always passed in, and slots come back in UTC."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import islice, pairwise, takewhile, tee
from typing import Protocol
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from matins.errors import suggest

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# If the clocks are about to go back, wall times just passed will come round again.
_LOOK_AHEAD = (timedelta(), timedelta(hours=3))


class Clock(Protocol):
    @property
    def period(self) -> timedelta:
        """The shortest gap between two slots."""

    def after(self, moment: datetime) -> Iterator[datetime]:
        """The slots strictly later than `moment`, in order."""

    def before(self, moment: datetime) -> datetime:
        """The last slot strictly earlier than `moment`."""

    def count(self, first: datetime, end: datetime) -> int:
        """How many slots there are from the slot `first` up to, but not including, `end`."""


@dataclass(frozen=True)
class Every:
    """Aligned to the Unix epoch, so that every beat agrees on the slots."""

    period: timedelta

    def after(self, moment: datetime) -> Iterator[datetime]:
        slot = moment.astimezone(UTC) - (moment - EPOCH) % self.period
        while True:
            slot += self.period
            yield slot

    def before(self, moment: datetime) -> datetime:
        return moment.astimezone(UTC) - ((moment - EPOCH) % self.period or self.period)

    def count(self, first: datetime, end: datetime) -> int:
        return max(0, -((first - end) // self.period))


@dataclass(frozen=True)
class Cron:
    """Five fields, read as Debian's cron reads them."""

    expression: str
    zone: ZoneInfo

    @property
    def period(self) -> timedelta:
        return _shortest_gap(self.expression)

    def after(self, moment: datetime) -> Iterator[datetime]:
        # cronsim only ever sees wall-clock time. Given a zone, it can answer with a past time
        # inside the autumn fold, and it drops slots where the clocks move by half an hour.
        last = moment.astimezone(UTC)
        offsets = ((last + ahead).astimezone(self.zone).utcoffset() for ahead in _LOOK_AHEAD)
        start = last.replace(tzinfo=None) + min(offset or timedelta() for offset in offsets)
        for slot in self._instants(CronSim(self.expression, start)):
            if slot > last:
                yield (last := slot)

    def before(self, moment: datetime) -> datetime:
        span = self.period * 2
        while not (slots := list(takewhile(lambda s: s < moment, self.after(moment - span)))):
            span *= 2
        return slots[-1]

    def _instants(self, wall_times: Iterator[datetime]) -> Iterator[datetime]:
        """Debian's daylight-saving rule.

        A job with a fixed hour and minute runs once in a repeated hour, and at the end of a
        skipped one. A job with * in either field follows the clock on the wall.
        """
        if not any(field.startswith("*") for field in self.expression.split()[:2]):
            return map(self._at_or_just_after, wall_times)
        first, second = tee(wall_times)
        return heapq.merge(
            filter(None, (self._instant(wall, fold=0) for wall in first)),
            filter(None, (self._instant(wall, fold=1) for wall in second)),
        )

    def _instant(self, wall: datetime, fold: int) -> datetime | None:
        """None for a time that the clocks skip."""
        instant = wall.replace(tzinfo=self.zone, fold=fold).astimezone(UTC)
        return instant if instant.astimezone(self.zone).replace(tzinfo=None) == wall else None

    def _at_or_just_after(self, wall: datetime) -> datetime:
        while not (instant := self._instant(wall, fold=0)):
            wall += timedelta(minutes=1)
        return instant

    def count(self, first: datetime, end: datetime) -> int:
        return (first < end) + sum(1 for _ in takewhile(lambda s: s < end, self.after(first)))


@lru_cache(maxsize=4096)
def _shortest_gap(expression: str) -> timedelta:
    return min(b - a for a, b in pairwise(islice(CronSim(expression, EPOCH), 64)))


def check_cron(expression: str) -> str:
    fields = expression.split()
    if len(fields) != 5:
        raise ValueError(
            f"{expression!r} is not a cron expression of five fields: "
            "minute, hour, day of month, month, day of week"
        )
    try:
        fires = next(CronSim(expression, EPOCH), None)
    except CronSimError as error:
        raise ValueError(f"{expression!r} is not valid cron: {str(error).lower()}") from None
    if not fires:
        raise ValueError(f"{expression!r} never fires")
    return " ".join(fields)


def check_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = suggest(name, available_timezones())
        hint = hint if hint.startswith("did") else "use a name such as Europe/Berlin"
        raise ValueError(f"unknown time zone {name!r}; {hint}") from None
    return name
