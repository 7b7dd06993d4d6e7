"""Listing findings, acknowledging and resolving them, and muting them or their job."""

from datetime import datetime
from typing import Any

from matins.app_context import AppContext
from matins.db.database import Sql, Transaction
from matins.db.registry import findings, job_status, mutes, selection
from matins.db.registry.findings import Finding
from matins.db.registry.selection import EVERY, Selector
from matins.db.system import audit
from matins.errors import MatinsError, NotFound, Outdated
from matins.notify.findings import life, tracking
from matins.operations.controls import end_of

Report = dict[str, Any]


def list_findings(
    app: AppContext, selector: Selector = EVERY, *, resolved_too: bool = False, limit: int = 1000
) -> list[Report]:
    jobs = selection.names(app.db, selector)
    found = findings.listed(app.db, jobs, resolved_too=resolved_too, limit=limit)
    return [each.as_json() for each in found]


def acknowledge(app: AppContext, id: str, *, resolve: bool = False, by: str) -> Report:
    """Doing it again changes nothing. Raises Outdated if there is nothing left to acknowledge."""
    seen = find(app.db, id)
    with app.db.transaction() as tx:
        found = findings.lock(tx, seen.job, seen.scope, also=[seen.name])
        finding = next((each for each in found if each.id == seen.id), seen)
        if finding.resolved_at and not resolve:
            raise Outdated(f"the finding {finding.id[:8]} is already resolved")
        if finding.state == "open" or (resolve and not finding.resolved_at):
            finding = (
                life.resolved(finding, tx.clock(), by)
                if resolve
                else life.acknowledged(finding, by)
            )
            tracking.attend(tx, app.versions.readable(tx, finding.job), finding)
            action = "resolve finding" if resolve else "acknowledge"
            audit.add(tx, by, action, finding.job, run_id=finding.run_id, note=finding.subject)
    return finding.as_json()


def mute(app: AppContext, target: Selector, duration: str, *, by: str) -> Report:
    """Where its `job` is no job's name, that is taken for a finding's id."""
    return _set_mute(app, target, end_of(app.db.now(), "--for", duration), by)


def unmute(app: AppContext, target: Selector, *, by: str) -> Report:
    """What was held goes out as one digest."""
    return _set_mute(app, target, None, by)


def find(sql: Sql, prefix: str) -> Finding:
    match findings.starting_with(sql, prefix):
        case []:
            fix = "Give four or more digits of an id that `matins findings` lists."
            raise NotFound(f"there is no finding {prefix!r}. {fix}")
        case [finding]:
            return finding
    raise MatinsError(f"more than one finding starts with {prefix!r}. Give more of the id.")


def _set_mute(app: AppContext, target: Selector, until: datetime | None, by: str) -> Report:
    finding = None
    try:
        jobs = [each.name for each in selection.applied(app.db, target)]
    except NotFound as error:
        if target.tags or target.job is None:
            raise
        if not findings.starting_with(app.db, target.job):
            raise NotFound(f"no finding's id starts with {target.job!r}, and {error}") from None
        finding = find(app.db, target.job)
        jobs = [finding.job]
    with app.db.transaction() as tx:
        changes = [_mute_one(tx, job, finding, until, by) for job in jobs]
        # A finding stays muted for as long as its job is.
        until = mutes.until(tx, jobs[0], [finding.id] if finding else [])
    about = {"finding": finding and finding.id, "subject": finding and finding.subject}
    job = finding.job if finding else target.job
    return {"changed": any(changes), "job": job, **about, "muted_until": until, "jobs": jobs}


def _mute_one(
    tx: Transaction, job: str, finding: Finding | None, until: datetime | None, by: str
) -> bool:
    if finding:
        findings.lock(tx, job, finding.scope)
    else:
        job_status.lock(tx, job)
    id, subject = (finding.id, finding.subject) if finding else (None, None)
    if changed := mutes.set_until(tx, job, id, until):
        end = f"until {until:%Y-%m-%d %H:%M:%S} UTC" if until else None
        note = " ".join(filter(None, (subject, end))) or None
        audit.add(tx, by, "mute" if until else "unmute", job, note=note)
    return changed
