"""Where the tokens and the money went."""

from datetime import UTC, timedelta
from typing import Any, get_args

from matins.app_context import AppContext
from matins.db.execution import daily_spend
from matins.db.execution.daily_spend import Days, Key
from matins.db.registry import selection
from matins.db.registry.selection import Selector
from matins.errors import MatinsError, suggest
from matins.operations.times import stretch

KEYS: tuple[Key, ...] = get_args(Key)
_BY_DEFAULT = timedelta(days=7)


def days_of(app: AppContext, since: str | None, until: str | None) -> Days:
    """The whole days, in UTC, that those times fall in. By default, the last seven and today."""
    start, end = stretch(since, until, now := app.db.now())
    end = end or now
    return Days((start or end - _BY_DEFAULT).astimezone(UTC).date(), end.astimezone(UTC).date())


def keys_in(by: str) -> list[Key]:
    """With none, there is one row for the total."""
    words = dict.fromkeys(by.lower().replace(",", " ").split())
    for word in words.keys() - set(KEYS):
        raise MatinsError(f"--by: unknown key {word!r}; {suggest(word, KEYS)}")
    return [key for word in words for key in KEYS if key == word]


def report(app: AppContext, selector: Selector, by: str, days: Days) -> list[dict[str, Any]]:
    rows = daily_spend.totals(app.db, keys_in(by), days, selection.names(app.db, selector))
    # Sums of floats end in noise.
    return [row | {name: round(row[name], 9) for name in ("cost", "saved_cost")} for row in rows]
