"""The values that a job's templates can use."""

from datetime import datetime, timedelta
from typing import Any

from matins.store.execution.runs import Run
from matins.store.register.jobs import Version

_WINDOW_WITHOUT_A_CLOCK = timedelta(days=1)


def firing_names(
    version: Version, input: Any, slot: datetime | None, now: datetime
) -> dict[str, Any]:
    zone = version.job.zone
    return {
        "job": version.name,
        "owner": version.job.owner,
        "input": input,
        "slot": slot and slot.astimezone(zone),
        "now": now.astimezone(zone),
        "business_date": (slot or now).astimezone(zone).date(),
    }


def run_names(version: Version, run: Run) -> dict[str, Any]:
    """Built from stored values alone, so that a resumed run renders the same prompt."""
    zone = version.job.zone
    start = run.window_start or _one_period_back(version, run)
    end = run.slot or run.created_at
    return firing_names(version, run.input, run.slot, run.created_at) | {
        "key": run.key,
        "memory": version.job.memory.initial | (run.memory or {}),
        "window": {"start": start.astimezone(zone), "end": end.astimezone(zone)},
    }


def _one_period_back(version: Version, run: Run) -> datetime:
    clocks = [schedule.clock for schedule in version.job.schedules(version.name)]
    if run.slot and clocks:
        return max(clock.before(run.slot) for clock in clocks)
    period = min((clock.period for clock in clocks), default=_WINDOW_WITHOUT_A_CLOCK)
    return (run.slot or run.created_at) - period
