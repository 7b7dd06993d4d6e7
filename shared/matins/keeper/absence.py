"""The dead-man alert: a job that should have started, and has not."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from matins.durations import format_duration
from matins.fleet import Fleet
from matins.keeper.recovery import BATCH, isolated
from matins.notify.messages import Message, post
from matins.store.database import Transaction
from matins.store.execution import runs
from matins.store.register import standings
from matins.store.register.jobs import Version
from matins.store.register.standings import Watch
from matins.store.upkeep import heartbeats
from matins.workspace.job import Schedule

# Half of a very short period is less than a healthy fleet needs.
_LEAST_PATIENCE = timedelta(seconds=3)
_LEASES_UNSERVED = 4
_QUEUED_TOO_LONG = timedelta(minutes=15)
_RECHECK = timedelta(minutes=1)
_IN_ANY_CASE = timedelta(hours=1)


@dataclass(frozen=True)
class Expected:
    slot: datetime
    by: datetime


def next_expected(
    watch: Watch, schedules: Sequence[Schedule], deadline: timedelta | None
) -> Expected | None:
    """The first slot that no run has started for, and when it becomes overdue. Pure.

    It follows the real slots, so a weekend with none is no outage.
    """
    expected = []
    for schedule in schedules:
        if applied := watch.schedules.get(schedule.name):
            since = max(applied, watch.watched_from)
            if watch.last_start:
                since = max(since, watch.last_start - schedule.offset)
            slot = next(schedule.clock.after(since))
            patience = deadline or max(schedule.clock.period / 2, _LEAST_PATIENCE)
            expected.append(Expected(slot, slot + schedule.offset + patience))
    return min(expected, key=lambda each: each.by, default=None)


def watch_for_absence(fleet: Fleet) -> None:
    unserved_for = timedelta(seconds=fleet.settings.lease_seconds) * _LEASES_UNSERVED
    for job in standings.to_check(fleet.db, unserved_for, BATCH):
        with isolated(job=job), fleet.db.transaction() as tx:
            if (watch := standings.lock_watch(tx, job)) is None:
                continue
            if version := fleet.versions.readable(tx, job, watch.version):
                _check(tx, watch, version, unserved_for)
            else:  # A newer process may be able to read it. If no beat can, that beat says so.
                standings.save_watch(tx, job, watch.now + _RECHECK, watch.overdue_since)


def _check(tx: Transaction, watch: Watch, version: Version, unserved_for: timedelta) -> None:
    now, overdue_since, job = watch.now, watch.overdue_since, version.job
    fault = _stuck_in_queue(tx, watch, job.deadline, unserved_for)
    expected = None
    if not watch.switched_off:
        expected = next_expected(watch, job.schedules(watch.job), job.deadline)
    if expected and expected.by <= now:
        slot = expected.slot.astimezone(job.zone).isoformat(" ", "seconds")
        fault = f"nothing has started for the slot {slot}. {_why(tx, watch, expected.slot)}"

    if fault and not overdue_since:
        overdue_since = now
        headline = f"{watch.job} is overdue: {fault}"
        post(tx, Message(event="overdue", job=watch.job, headline=headline), version, problem=True)
    elif overdue_since and not fault and _running_again(watch, overdue_since):
        overdue_since = None
        headline = f"{watch.job} is running again."
        message = Message(event="message", job=watch.job, headline=headline, recovered=True)
        post(tx, message, version, problem=True)

    check_at = expected.by if expected else now + _IN_ANY_CASE
    if overdue_since:
        # Soon at first, then less often as the outage goes on.
        check_at = now + min((now - overdue_since) / 10, _RECHECK)
    standings.save_watch(tx, watch.job, check_at, overdue_since)


def _running_again(watch: Watch, overdue_since: datetime) -> bool:
    """A pause or an edit ends the expectation, but only a run ends the outage."""
    return not watch.schedules or bool(watch.last_start and watch.last_start > overdue_since)


def _stuck_in_queue(
    tx: Transaction, watch: Watch, deadline: timedelta | None, unserved_for: timedelta
) -> str:
    """This is what covers a job with no clock."""
    if watch.queued_since is None or (waited := watch.now - watch.queued_since) <= timedelta():
        return ""
    patience = deadline or _QUEUED_TOO_LONG
    if waited > patience or (waited > unserved_for and not _served(tx, watch.queued_lane)):
        rounded = format_duration(timedelta(seconds=round(waited.total_seconds())))
        return f"a run has been queued for {rounded}. {_about_workers(tx, watch.queued_lane)}"
    return ""


def _why(tx: Transaction, watch: Watch, slot: datetime) -> str:
    if watch.queued_since and watch.queued_since < watch.now - timedelta(seconds=1):
        return _about_workers(tx, watch.queued_lane)
    if fired := runs.slots_since(tx, watch.job, slot):
        latest = fired[0]
        if latest.state == "skipped":
            return f"Its slots are being skipped ({latest.reason}). {latest.headline}"
        return "Its run is in line behind an earlier one."
    if any(process.role == "beat" for process in heartbeats.alive(tx)):
        return "Beat is up but has not fired it: see `matins doctor`."
    return "No beat is running."


def _served(tx: Transaction, lane: str | None) -> bool:
    return any(lane in process.lanes for process in heartbeats.alive(tx))


def _about_workers(tx: Transaction, lane: str | None) -> str:
    if _served(tx, lane):
        return f"The workers of the lane {lane} are not getting to it."
    return f"No worker is serving the lane {lane}."
