"""The values that a job's templates can use."""

from datetime import datetime, timedelta
from typing import Any

from matins.db.execution.runs import NewRun, Run
from matins.db.registry.jobs import Version

_WINDOW_WITHOUT_A_CLOCK = timedelta(days=1)


def firing_names(version: Version, run: NewRun) -> dict[str, Any]:
    zone = version.job.zone
    return version.constants | {
        "owner": version.job.owner,
        "input": run.input,
        # Never undefined, so that a job can also be fired by hand.
        "event": {"id": None, "type": None} | (run.event or {}),
        "slot": run.slot and run.slot.astimezone(zone),
        "now": run.created_at.astimezone(zone),
        "business_date": run.business_date or (run.slot or run.created_at).astimezone(zone).date(),
    }


def run_names(version: Version, run: Run) -> dict[str, Any]:
    """Built from stored values alone, so that a resumed run renders the same prompt."""
    zone = version.job.zone
    start = run.window_start or _one_period_back(version, run)
    end = run.slot or run.created_at
    return firing_names(version, run) | {
        "key": run.key,
        "memory": version.job.memory.initial | (run.memory or {}),
        "open_findings": run.open_findings or [],
        "window": {"start": start.astimezone(zone), "end": end.astimezone(zone)},
    }


def _one_period_back(version: Version, run: Run) -> datetime:
    clocks = [schedule.clock for schedule in version.job.schedules(version.name)]
    if run.slot and (earlier := [slot for c in clocks if (slot := c.before(run.slot))]):
        return max(earlier)
    period = min((clock.period for clock in clocks), default=_WINDOW_WITHOUT_A_CLOCK)
    return (run.slot or run.created_at) - period
