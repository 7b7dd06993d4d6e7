"""Fires the schedules that are due. Any number of processes can do this at once."""

from datetime import timedelta
from functools import partial

import structlog

from matins.app_context import AppContext
from matins.db.database import Transaction
from matins.db.execution.runs import Run
from matins.db.registry import job_status, schedules
from matins.db.registry.jobs import Version
from matins.db.registry.schedules import Due
from matins.errors import DatabaseUnavailable, explain
from matins.notify.messages import Message, post
from matins.runs.admission import Admission, admit, is_filtered
from matins.runs.firing import Firing
from matins_beat.plan import plan

log = structlog.get_logger()

_BATCH = 200
_SET_ASIDE = timedelta(minutes=1)


def fire_due(app: AppContext) -> None:
    for due in schedules.due(app.db, _BATCH):
        try:
            _fire(app, due)
        except DatabaseUnavailable:
            raise
        except Exception as error:  # One unreadable job must not stop the others' clocks.
            cause = explain(error)
            log.error("schedule set aside", job=due.job, schedule=due.name, error=cause)
            _set_aside(app, due, cause)


def _set_aside(app: AppContext, due: Due, cause: str) -> None:
    headline = f"The clock of {due.job} has stopped: {cause}"
    message = Message(event="message", reason="set_aside", job=due.job, headline=headline)
    with app.db.transaction() as tx:
        schedules.set_aside(tx, due, cause, _SET_ASIDE)
        version = app.versions.readable(tx, due.job)
        post(tx, message, version, problem=True, once=("set_aside", due.job, due.next_slot))


def _fire(app: AppContext, due: Due) -> None:
    version = app.versions.get(app.db, due.job, due.version)
    schedule = {each.name: each for each in version.job.schedules(due.job)}[due.name]
    missed, cap = version.job.missed, app.settings.max_catch_up
    planned = plan(schedule, due.next_slot, due.now, missed, cap, partial(is_filtered, version))
    # The runs and the advance commit together, so a crash neither loses a slot nor doubles one.
    with app.db.transaction() as tx:
        if not schedules.advance(tx, due, planned.next_slot, schedule.offset):
            return
        admissions = admit_slots(tx, app, version, planned.firings)
        if planned.next_slot is None and admissions:
            _warn_if_passed_over(tx, version, admissions[-1].run)
    for admission in admissions:
        admission.announce(app.broker)


def admit_slots(
    tx: Transaction, app: AppContext, version: Version, firings: list[Firing]
) -> list[Admission]:
    admissions = [admit(tx, app, version, firing) for firing in firings]
    # Last, because a run that is finishing takes the lock name before the job's status.
    if any(map(_has_nothing_to_do, firings, admissions)):
        job_status.note_repeat(tx, version.name)
    return admissions


def _has_nothing_to_do(firing: Firing, admission: Admission) -> bool:
    """Then no run starts, and yet the clock is alive."""
    if admission.new:
        return admission.run.reason == "filtered"
    return bool(admission.run.finished_at) and not firing.missed_slots


def _warn_if_passed_over(tx: Transaction, version: Version, run: Run) -> None:
    """A clock's last slot has no next one to make up for it, or to be overdue."""
    if run.state == "skipped" and run.reason != "filtered":
        message = Message(
            event="message",
            reason=run.reason,
            headline=f"The last slot of {run.job} was skipped. {run.headline}",
            details="It will not come again. To run it now, use `matins run`.",
        )
        post(tx, message.about(run), version, problem=True)
