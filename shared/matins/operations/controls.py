"""Firing by hand, the kill switch and the pause. Their rules live here, not in the callers."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from matins.app_context import AppContext
from matins.db.execution.runs import Run
from matins.db.registry import job_status, jobs, switches
from matins.db.registry.switches import EVERY_JOB, Kind
from matins.db.system import audit
from matins.definitions.timing.clocks import read_time
from matins.durations import parse_duration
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


def end_of(now: datetime, option: str, duration: str) -> datetime:
    """Of a duration that a person has typed."""
    try:
        if not (length := parse_duration(duration)):
            raise ValueError("it must be more than zero")
    except ValueError as error:
        raise MatinsError(f"{option}: {error}") from None
    return now + length


def end_of_pause(
    app: AppContext, job: str, duration: str | None, until: str | None
) -> datetime | None:
    """None for one that lasts until it is ended. A time with no offset is in the job's zone."""
    if duration is not None and until is not None:
        raise MatinsError("give --for or --until, not both")
    if until is None:
        return None if duration is None else end_of(app.db.now(), "--for", duration)
    zone = app.versions.current(app.db, job).job.zone
    if (end := read_time("--until", until, zone)) <= app.db.now():
        raise MatinsError(f"--until: {end.astimezone(zone).isoformat()} has passed")
    return end


def flip(
    app: AppContext,
    how: Flip,
    job: str | None,
    *,
    note: str | None = None,
    until: datetime | None = None,
    by: str,
) -> dict[str, Any]:
    """Whether that changed anything, and the switches that now bear on the job."""
    kind: Kind = "pause" if how in ("pause", "resume") else "halt"
    changed = (
        switch_on(app, kind, job, note=note, until=until, by=by)
        if how == kind
        else switch_off(app, kind, job, by=by)
    )
    still_on = [s for s in switches.all_on(app.db) if job is None or s.job in (job, EVERY_JOB)]
    return {"changed": changed, "switches": still_on}


def switch_on(
    app: AppContext,
    kind: Kind,
    job: str | None,
    *,
    note: str | None = None,
    until: datetime | None = None,
    by: str,
) -> bool:
    """Halt or pause a job, or with no job, halt them all. False if it already was."""
    note = note and redact(note)
    with app.db.transaction() as tx:
        if job is not None:
            jobs.require_known(tx, job)
        if changed := switches.turn_on(tx, kind, job or EVERY_JOB, by, note, until):
            end = f"until {until.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if until else None
            said = ": ".join(filter(None, (end, note))) or None
            audit.add(tx, by, kind, job or EVERY_JOB, note=said)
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
