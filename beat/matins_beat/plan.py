"""What to do about a schedule that has come due. Pure."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain

from matins.runs.admission import Firing
from matins.workspace.job import Schedule

# With a long grace, many slots can be due at once. The rest wait for the next pass.
_MOST_FIRINGS = 100


@dataclass(frozen=True)
class Plan:
    firings: list[Firing]
    next_slot: datetime


def plan(schedule: Schedule, next_slot: datetime, now: datetime) -> Plan:
    clock = schedule.clock
    latest = now - schedule.offset
    earliest = latest - schedule.grace
    firings = []
    if missed := clock.count(next_slot, earliest):
        firings.append(Firing(trigger="clock", slot=next_slot, missed_slots=missed))
        next_slot = next(clock.after(earliest - timedelta(microseconds=1)))
    slots = chain([next_slot], clock.after(next_slot))
    while (slot := next(slots)) <= latest and len(firings) < _MOST_FIRINGS:
        firings.append(Firing(trigger="clock", slot=slot))
    return Plan(firings, slot)
