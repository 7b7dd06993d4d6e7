"""Firing by hand, the kill switch and the pause. Their rules live here, not in the callers."""

from datetime import timedelta
from typing import Any, Literal

from matins.app_context import AppContext
from matins.db.execution.runs import Run
from matins.db.registry import job_status, jobs, switches
from matins.db.registry.switches import EVERY_JOB, Kind
from matins.db.system import audit
from matins.definitions.timing.clocks import read_time
from matins.errors import MatinsError
from matins.redaction import redact
from matins.runs.admission import fire
from matins.runs.firing import Firing

Flip = Literal["pause", "resume", "halt", "unhalt"]

_JUST_NOW = timedelta(minutes=1)
_OPPOSITES = {"halt": "unhalt", "pause": "resume"}


def fire_by_hand(
    app: AppContext,
    job: str,
    *,
    input: Any = None,
    key: str | None = None,
    slot: str | None = None,
    at: str | None = None,
    by: str,
) -> Run:
    zone = app.versions.current(app.db, job).job.zone
    moment = None if slot is None else read_time("--slot", slot, zone)
    due = None if at is None else read_time("--at", at, zone)
    if due and due < app.db.now() - _JUST_NOW:
        raise MatinsError(
            f"--at: {due.astimezone(zone).isoformat()} has passed. "
            "To run it now as of that time, use --slot."
        )
    input = {} if input is None else input
    firing = Firing(trigger="manual", input=input, key=key, slot=moment or due, not_before=due)
    return fire(app, job, firing, by=by)


def flip(
    app: AppContext, how: Flip, job: str | None, *, note: str | None = None, by: str
) -> dict[str, Any]:
    """Whether that changed anything, and the switches that now bear on the job."""
    kind: Kind = "pause" if how in ("pause", "resume") else "halt"
    changed = (
        switch_on(app, kind, job, note=note, by=by)
        if how == kind
        else switch_off(app, kind, job, by=by)
    )
    still_on = [s for s in switches.all_on(app.db) if job is None or s.job in (job, EVERY_JOB)]
    return {"changed": changed, "switches": still_on}


def switch_on(
    app: AppContext, kind: Kind, job: str | None, *, note: str | None = None, by: str
) -> bool:
    """Halt or pause a job, or with no job, halt them all. False if it already was."""
    note = note and redact(note)
    with app.db.transaction() as tx:
        if job is not None:
            jobs.require_known(tx, job)
        if changed := switches.turn_on(tx, kind, job or EVERY_JOB, by, note):
            audit.add(tx, by, kind, job or EVERY_JOB, note=note)
    return changed


def switch_off(app: AppContext, kind: Kind, job: str | None, *, by: str) -> bool:
    """False if it was not on. Maintenance puts the runs that a halt parked back in line."""
    with app.db.transaction() as tx:
        if job is not None:
            jobs.require_known(tx, job)
            job_status.lock(tx, job)  # First, as a job that pauses itself takes them in this order.
        if changed := switches.turn_off(tx, kind, job or EVERY_JOB):
            job_status.watch_afresh(tx, job or EVERY_JOB)
            audit.add(tx, by, _OPPOSITES[kind], job or EVERY_JOB)
    return changed
