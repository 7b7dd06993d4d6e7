"""What was spent in the minutes of the last 24 hours that are over.

They never change, so a process adds them up once. From then on it reads only the minutes that have
entered or left the window, and checking a daily limit costs the same all day.
"""

import math
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any

import sqlalchemy as sa

from matins.db.database import Sql
from matins.db.execution.spend import Amount
from matins.db.expressions import const, param
from matins.db.tables import spend
from matins.db.tables.base import Time

# A minute counts until the whole of it is 24 hours old.
_WINDOW_START: sa.ColumnElement[Any] = sa.literal_column("now() - interval '24 hours 1 minute'")
# Well back, since a transaction books to the minute in which it began.
_SETTLED: sa.ColumnElement[Any] = sa.literal_column("now() - interval '10 minutes'")
_FRESH_SECONDS = 60
# Minutes are pruned a day after they leave the window, and could not then be taken off.
_USABLE_SECONDS = 12 * 3600


@dataclass(frozen=True)
class Past:
    """The sum of the minutes strictly between `since` and `until`."""

    amount: Amount
    since: datetime
    until: datetime
    counted_at: float

    @property
    def age(self) -> float:
        return time.monotonic() - self.counted_at


_LONG_AGO = datetime.fromtimestamp(0, UTC)
_NOTHING = Past(Amount(), _LONG_AGO, _LONG_AGO, counted_at=-math.inf)


class PastSpend:
    """A `job` of None means the whole workspace."""

    def __init__(self) -> None:
        self._known: dict[str | None, Past] = {}

    def at_most(self, sql: Sql, job: str | None) -> Past:
        """It may still count a minute that has just left the window."""
        known = self._known.get(job, _NOTHING)
        return known if known.age < _FRESH_SECONDS else self.current(sql, job)

    def current(self, sql: Sql, job: str | None) -> Past:
        known = self._known.get(job, _NOTHING)
        return self._move_on(sql, job, known if known.age < _USABLE_SECONDS else _NOTHING)

    def recount(self, sql: Sql, job: str | None) -> Past:
        """From nothing, in case the database has been restored or changed by hand."""
        return self._move_on(sql, job, _NOTHING)

    def _move_on(self, sql: Sql, job: str | None, old: Past) -> Past:
        found: dict[str, Any] = sql.one(
            dict, _change(bool(job)), job=job, since=old.since, until=old.until
        )
        amount = old.amount + Amount(int(found["tokens"]), found["cost"])
        new = self._known[job] = Past(amount, found["since"], found["until"], time.monotonic())
        return new


@cache
def _change(of_one_job: bool) -> sa.Executable:
    since, until, minute = param("since", Time), param("until", Time), spend.c.minute
    # The clock can be set back.
    new_since, new_until = sa.func.greatest(since, _WINDOW_START), sa.func.greatest(until, _SETTLED)
    scope = [spend.c.job == param("job")] if of_one_job else []
    entered = sa.select(spend.c.tokens, spend.c.cost).where(
        *scope, minute >= until, minute > new_since, minute < new_until
    )
    left = sa.select(-spend.c.tokens, -spend.c.cost).where(
        *scope, minute > since, minute <= new_since, minute < until
    )
    rows = entered.union_all(left).subquery()
    sums = (sa.func.coalesce(sa.func.sum(part), const(0)).label(part.key) for part in rows.c)
    return sa.select(*sums, new_since.label("since"), new_until.label("until"))
