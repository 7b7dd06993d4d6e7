"""What to do about a schedule that has come due. Pure."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

from matins.definitions.job import Missed
from matins.definitions.timing.clocks import TICK
from matins.definitions.triggers import Schedule
from matins.runs.firing import Firing, slot_firing

# With a long grace, many slots can be due at once. The rest wait for the next pass.
_MOST_FIRINGS = 100


@dataclass(frozen=True)
class Plan:
    firings: list[Firing]
    next_slot: datetime | None


def plan(
    schedule: Schedule,
    next_slot: datetime,
    now: datetime,
    missed: Missed = "skip",
    cap: int = 1,
    is_filtered: Callable[[Firing], bool] = lambda firing: False,
) -> Plan:
    """`cap` is the most missed slots that are fired."""
    clock = schedule.clock
    latest = now - schedule.offset
    in_time_from = max(next_slot, latest - schedule.grace)
    slots = list(islice(clock.between(in_time_from, latest + TICK), _MOST_FIRINGS))
    following = clock.next(slots[-1] if slots else max(latest, next_slot - TICK))

    firings = [slot_firing(schedule, slot) for slot in slots]
    unfired, late = clock.count(next_slot, in_time_from), 0
    # A slot that is still in time is the one run of `once`: its window covers the gap too.
    while late < min(unfired, cap) and missed != "skip":
        if missed == "once" and not all(map(is_filtered, firings)):
            break
        if slot := clock.before((firings[0].slot if firings else None) or latest):
            firings.insert(0, slot_firing(schedule, slot))
        late += 1

    if missed != "skip" and firings and (unfired or len(firings) > 1):
        firings = [replace(firing, catches_up=True) for firing in firings]
        firings[0] = replace(firings[0], window_start=clock.before(next_slot))
    if unfired > late:
        record = Firing(trigger="clock", slot=next_slot, variant=schedule.variant)
        firings.insert(0, replace(record, missed_slots=unfired - late))
    return Plan(firings, following)
