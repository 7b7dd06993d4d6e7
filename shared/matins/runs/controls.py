"""The kill switch and the pause. The rules live here, not in whatever calls them."""

from matins.fleet import Fleet
from matins.redaction import redact
from matins.store.register import jobs, standings, switches
from matins.store.register.switches import EVERY_JOB, Kind
from matins.store.upkeep import audit

_OPPOSITES = {"halt": "unhalt", "pause": "resume"}


def switch_on(
    fleet: Fleet, kind: Kind, job: str | None, *, note: str | None = None, by: str
) -> bool:
    """Halt or pause a job, or with no job, halt them all. False if it already was."""
    note = note and redact(note)
    with fleet.db.transaction() as tx:
        if job is not None:
            jobs.require_known(tx, job)
        if changed := switches.turn_on(tx, kind, job or EVERY_JOB, by, note):
            audit.add(tx, by, kind, job or EVERY_JOB, note=note)
    return changed


def switch_off(fleet: Fleet, kind: Kind, job: str | None, *, by: str) -> bool:
    """False if it was not on. The keeper puts the runs that a halt parked back in line."""
    with fleet.db.transaction() as tx:
        if job is not None:
            jobs.require_known(tx, job)
            standings.lock(tx, job)  # First, as a job that pauses itself takes them in this order.
        if changed := switches.turn_off(tx, kind, job or EVERY_JOB):
            standings.watch_afresh(tx, job or EVERY_JOB)
            audit.add(tx, by, _OPPOSITES[kind], job or EVERY_JOB)
    return changed
