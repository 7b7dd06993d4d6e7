"""Fires the schedules that are due. Any number of processes can do this at once."""

from datetime import timedelta

import structlog

from matins.errors import DatabaseUnavailable, MatinsError, describe
from matins.fleet import Fleet
from matins.notify.messages import Message, post
from matins.runs.admission import admit
from matins.store.register import schedules
from matins.store.register.schedules import Due
from matins_beat.plan import plan

log = structlog.get_logger()

_BATCH = 200
_SET_ASIDE = timedelta(minutes=1)


def fire_due(fleet: Fleet) -> None:
    for due in schedules.due(fleet.db, _BATCH):
        try:
            _fire(fleet, due)
        except DatabaseUnavailable:
            raise
        except Exception as error:  # One unreadable job must not stop the others' clocks.
            cause = str(error) if isinstance(error, MatinsError) else describe(error)
            log.error("schedule set aside", job=due.job, schedule=due.name, error=cause)
            _set_aside(fleet, due, cause)


def _set_aside(fleet: Fleet, due: Due, cause: str) -> None:
    headline = f"The clock of {due.job} has stopped: {cause}"
    message = Message(event="message", reason="set_aside", job=due.job, headline=headline)
    with fleet.db.transaction() as tx:
        schedules.set_aside(tx, due, cause, _SET_ASIDE)
        version = fleet.versions.readable(tx, due.job)
        post(tx, message, version, problem=True, once=("set_aside", due.job, due.next_slot))


def _fire(fleet: Fleet, due: Due) -> None:
    version = fleet.versions.get(fleet.db, due.job, due.version)
    schedule = {each.name: each for each in version.job.schedules(due.job)}[due.name]
    planned = plan(schedule, due.next_slot, due.now)
    # The runs and the advance commit together, so a crash neither loses a slot nor doubles one.
    with fleet.db.transaction() as tx:
        if not schedules.advance(tx, due, planned.next_slot, planned.next_slot + schedule.offset):
            return
        admissions = [admit(tx, fleet, version, firing) for firing in planned.firings]
    for admission in admissions:
        admission.announce(fleet.broker)
