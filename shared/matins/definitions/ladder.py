"""When an unanswered question is brought up again, and with whom. Pure.

Every time here is measured from the moment that the question was put.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from matins.definitions.steps import Asking


@dataclass(frozen=True)
class Nudge:
    reason: Literal["reminder", "escalated", "held"]
    channels: list[str]
    also_first: bool  # It goes to those who were asked first, too.


def next_after(asking: Asking, waited: timedelta) -> timedelta | None:
    times = [asking.expire, *(rung.after for rung in asking.escalate), _reminder(asking, waited)]
    return min((time for time in times if time is not None and time > waited), default=None)


def nudge(asking: Asking, since: timedelta, waited: timedelta) -> Nudge | None:
    """One message for all that fell due in between, however long nobody was there to send it."""
    reached = [name for rung in asking.escalate if rung.after <= waited for name in rung.to]
    new = [name for rung in asking.escalate if since < rung.after <= waited for name in rung.to]
    if since < asking.expire <= waited:
        return Nudge("held", reached, also_first=True)
    if (reminder := _reminder(asking, since)) and reminder <= waited:
        return Nudge("escalated" if new else "reminder", reached, also_first=True)
    return Nudge("escalated", new, also_first=False) if new else None


def approvers(asking: Asking, waited: timedelta) -> list[str] | None:
    """None if anyone may answer."""
    if asking.approvers is None:
        return None
    added = [name for rung in asking.escalate if rung.after <= waited for name in rung.approvers]
    return [*asking.approvers, *added]


def may_answer(name: str | None, approvers: list[str] | None) -> bool:
    return approvers is None or (name or "").lower() in map(str.lower, approvers)


def has_lapsed(asking: Asking, waited: timedelta) -> bool:
    return asking.on_expiry == "block" and waited >= asking.expire


def _reminder(asking: Asking, waited: timedelta) -> timedelta | None:
    """The first one later than `waited`."""
    if asking.remind is None:
        return None
    every = asking.remind.every
    first = asking.remind.after or every
    if first is None or waited < first:
        return first
    return first + ((waited - first) // every + 1) * every if every else None
