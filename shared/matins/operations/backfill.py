"""Runs a job for slots in the past."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

from matins.app_context import AppContext
from matins.db.execution import lookups
from matins.db.execution.runs import Run
from matins.db.registry.jobs import Version
from matins.db.system import audit
from matins.definitions.timing.clocks import TICK, midnight, read_time
from matins.errors import MatinsError
from matins.runs.admission import admit, is_filtered, require_room
from matins.runs.firing import Firing, slot_firing


@dataclass(frozen=True)
class Backfill:
    version: Version
    firings: list[Firing]  # Oldest first.
    already_ran: int


def plan_backfill(app: AppContext, job: str, first: str, last: str) -> Backfill:
    """The slots from `first` to `last`, as typed, that have no run or only a skipped one."""
    version, most = app.versions.current(app.db, job), app.settings.max_backlog
    if not (schedules := version.job.schedules(job)):
        raise MatinsError(f"{job} has no clock, so it has no slots. Fire it with `matins run`.")
    start, end = read_time("--from", first, version.job.zone), _just_after(last, version.job.zone)
    if start >= end:
        raise MatinsError("--from must not be later than --to")
    end = min(end, app.db.now())
    ran = lookups.slots_that_ran(app.db, job, start, end)
    firings: dict[datetime, Firing] = {}
    for schedule in schedules:
        unfired = (slot for slot in schedule.clock.between(start, end) if slot not in ran)
        for slot in islice(unfired, most + 1):
            # Where two clocks share a slot, the one that lets it run has the say.
            if slot not in firings or is_filtered(version, firings[slot]):
                firings[slot] = slot_firing(schedule, slot, "backfill")
    if len(firings) > most:
        raise MatinsError(f"that is over the limit of {most:,} slots. Take a shorter stretch.")
    for firing in firings.values():
        if firing.fault:
            raise MatinsError(firing.fault.headline)
    wanted = [firings[slot] for slot in sorted(firings) if not is_filtered(version, firings[slot])]
    require_room(app.db, app, version, len(wanted))
    return Backfill(version, wanted, len(ran))


def backfill(app: AppContext, plan: Backfill, *, by: str) -> list[Run]:
    """The new runs. If it is interrupted, the same backfill takes up the rest."""
    broker, made = app.broker, []
    if plan.firings:
        note = f"{plan.firings[0].natural_key} to {plan.firings[-1].natural_key}"
        audit.add(app.db, by, "backfill", plan.version.name, note=note)
    for firing in plan.firings:
        with app.db.transaction() as tx:
            admission = admit(tx, app, plan.version, firing)
        admission.announce(broker)
        if admission.new or admission.run.lock_name is None:  # Or it has failed again.
            made.append(admission.run)
    return made


def _just_after(last: str, zone: ZoneInfo) -> datetime:
    """A date means all of that day."""
    moment = read_time("--to", last, zone)
    try:
        return midnight(date.fromisoformat(last.strip()) + timedelta(days=1), zone)
    except ValueError:
        return moment + TICK
