"""When a job's slots fall. Pure: the time is always passed in, and slots come back in UTC."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import islice, pairwise, takewhile
from typing import Protocol
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from matins.errors import suggest

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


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
        last = moment.astimezone(UTC)
        for local in CronSim(self.expression, moment.astimezone(self.zone)):
            # Inside the autumn fold, cronsim can answer with a time that has passed.
            if (slot := local.astimezone(UTC)) > last:
                yield (last := slot)

    def before(self, moment: datetime) -> datetime:
        earlier = CronSim(self.expression, moment.astimezone(self.zone), reverse=True)
        return next(slot for local in earlier if (slot := local.astimezone(UTC)) < moment)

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
