"""When a question, or a finding, is brought up again, and with whom. Pure.

Every time here is measured from the moment that it was first sent.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from matins.definitions.steps import Asking, Ladder


@dataclass(frozen=True)
class Nudge:
    reason: Literal["reminder", "escalated", "held"]
    channels: list[str]
    also_first: bool  # It goes to those who were asked first, too.


def next_after(ladder: Ladder, waited: timedelta) -> timedelta | None:
    times = [ladder.ends, *(rung.after for rung in ladder.escalate), _reminder(ladder, waited)]
    return min((time for time in times if time is not None and time > waited), default=None)


def nudge(ladder: Ladder, since: timedelta, waited: timedelta) -> Nudge | None:
    """One message for all that fell due in between, however long nobody was there to send it."""
    so_far = reached(ladder, waited)
    new = [name for rung in ladder.escalate if since < rung.after <= waited for name in rung.to]
    if ladder.ends and since < ladder.ends <= waited:
        return Nudge("held", so_far, also_first=True)
    if (reminder := _reminder(ladder, since)) and reminder <= waited:
        return Nudge("escalated" if new else "reminder", so_far, also_first=True)
    return Nudge("escalated", new, also_first=False) if new else None


def reached(ladder: Ladder, waited: timedelta) -> list[str]:
    """The channels that it has been escalated to by then."""
    return [name for rung in ladder.escalate if rung.after <= waited for name in rung.to]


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


def _reminder(ladder: Ladder, waited: timedelta) -> timedelta | None:
    """The first one later than `waited`."""
    if ladder.remind is None:
        return None
    every = ladder.remind.every
    first = ladder.remind.after or every
    if first is None or waited < first:
        return first
    return first + ((waited - first) // every + 1) * every if every else None
