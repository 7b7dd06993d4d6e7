"""Firing by hand, the kill switch and the pause. Their rules live here, not in the callers."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from matins.app_context import AppContext
from matins.db.database import Sql, Transaction
from matins.db.execution.runs import Run
from matins.db.registry import job_status, jobs, selection, switches
from matins.db.registry.selection import Selector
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


def is_one_job(sql: Sql, selector: Selector) -> bool:
    """Then a command gives one run, and not a list. It is so for an unknown job too."""
    return not selector.tags and not jobs.instances(sql, str(selector.job))


def to_fire(sql: Sql, selector: Selector) -> list[str]:
    """Of several jobs, those that are enabled."""
    if is_one_job(sql, selector):
        return [str(selector.job)]
    names = [job.name for job in selection.applied(sql, selector) if job.can_run and job.enabled]
    if not names:
        raise MatinsError(f"nothing was fired: none of {selector} is enabled")
    return names


def fire_by_hand(
    app: AppContext,
    job: str,
    *,
    input: Any = None,
    key: str | None = None,
    slot: str | None = None,
    at: str | None = None,
    traceparent: str | None = None,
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
    return fire(app, job, replace(firing, traceparent=traceparent), by=by)


def end_of(now: datetime, option: str, duration: str) -> datetime:
    """Of a duration that a person has typed."""
    try:
        if not (length := parse_duration(duration)):
            raise ValueError("it must be more than zero")
    except ValueError as error:
        raise MatinsError(f"{option}: {error}") from None
    return now + length


def end_of_pause(
    app: AppContext, selector: Selector, duration: str | None, until: str | None
) -> datetime | None:
    """None for one that lasts until it is ended. A time with no offset is in the job's zone."""
    if duration is not None and until is not None:
        raise MatinsError("give --for or --until, not both")
    if until is None:
        return None if duration is None else end_of(app.db.now(), "--for", duration)
    names = [job.name for job in selection.applied(app.db, selector) if job.can_run]
    zones = {app.versions.current(app.db, name).job.zone for name in names or [str(selector.job)]}
    end, *others = {read_time("--until", until, zone) for zone in zones}
    if others:
        raise MatinsError("--until: these jobs are in different zones, so add an offset such as Z")
    if end <= app.db.now():
        raise MatinsError(f"--until: {end.astimezone(zones.pop()).isoformat()} has passed")
    return end


def flip(
    app: AppContext,
    how: Flip,
    selector: Selector,
    *,
    note: str | None = None,
    until: datetime | None = None,
    by: str,
) -> dict[str, Any]:
    """Whether that changed anything, the `jobs` it was for, and the switches that bear on them.

    With nothing selected, it is the switch of the whole fleet.
    """
    kind: Kind = "pause" if how in ("pause", "resume") else "halt"
    note = note and redact(note)
    with app.db.transaction() as tx:
        names = [job.name for job in selection.applied(tx, selector)] if selector else []
        changes = [
            _switch_on(tx, kind, job, note, until, by)
            if how == kind
            else _switch_off(tx, kind, job, by)
            for job in names or [EVERY_JOB]
        ]
        if selector and how != kind:  # Or a removed instance would come back with it still on.
            gone = {job.name for job in selection.select(tx, selector)} - {*names}
            changes += [_switch_off(tx, kind, job, by) for job in sorted(gone)]
    bearing = {*names, EVERY_JOB}
    still_on = [s for s in switches.all_on(app.db) if not selector or s.job in bearing]
    return {"changed": any(changes), "switches": still_on, "jobs": names}


def _switch_on(
    tx: Transaction, kind: Kind, job: str, note: str | None, until: datetime | None, by: str
) -> bool:
    """False if it already was."""
    if changed := switches.turn_on(tx, kind, job, by, note, until):
        end = f"until {until.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if until else None
        audit.add(tx, by, kind, job, note=": ".join(filter(None, (end, note))) or None)
    return changed


def _switch_off(tx: Transaction, kind: Kind, job: str, by: str) -> bool:
    """False if it was not on. Maintenance puts the runs that a halt parked back in line."""
    if job != EVERY_JOB:
        job_status.lock(tx, job)  # First, as a job that pauses itself takes them in this order.
    if changed := switches.turn_off(tx, kind, job):
        job_status.watch_afresh(tx, job)
        audit.add(tx, by, _OPPOSITES[kind], job)
    return changed
