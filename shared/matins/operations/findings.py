"""Listing findings, acknowledging and resolving them, and muting them or their job."""

from datetime import datetime
from typing import Any

from matins.app_context import AppContext
from matins.db.database import Sql
from matins.db.registry import findings, job_status, jobs, mutes
from matins.db.registry.findings import Finding
from matins.db.system import audit
from matins.errors import MatinsError, NotFound, Outdated
from matins.notify.findings import life, tracking
from matins.operations.controls import end_of

Report = dict[str, Any]


def list_findings(
    app: AppContext, job: str | None = None, *, resolved_too: bool = False, limit: int = 1000
) -> list[Report]:
    if job:
        jobs.require_known(app.db, job)
    found = findings.listed(app.db, job, resolved_too=resolved_too, limit=limit)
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


def mute(app: AppContext, target: str, duration: str, *, by: str) -> Report:
    """`target` is a job's name, or else a finding's id."""
    return _set_mute(app, target, end_of(app.db.now(), "--for", duration), by)


def unmute(app: AppContext, target: str, *, by: str) -> Report:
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


def _set_mute(app: AppContext, target: str, until: datetime | None, by: str) -> Report:
    finding = None
    try:
        jobs.require_known(app.db, target)
    except NotFound as error:
        if not findings.starting_with(app.db, target):
            raise NotFound(f"no finding's id starts with {target!r}, and {error}") from None
        finding = find(app.db, target)
    job, id, subject = (
        (finding.job, finding.id, finding.subject) if finding else (target, None, None)
    )
    with app.db.transaction() as tx:
        if finding:
            findings.lock(tx, job, finding.scope)
        else:
            job_status.lock(tx, job)
        changed = mutes.set_until(tx, job, id, until)
        if changed:
            end = f"until {until:%Y-%m-%d %H:%M:%S} UTC" if until else None
            note = " ".join(filter(None, (subject, end))) or None
            audit.add(tx, by, "mute" if until else "unmute", job, note=note)
        # A finding stays muted for as long as its job is.
        until = mutes.until(tx, job, [id] if id else [])
    return {"changed": changed, "job": job, "finding": id, "subject": subject, "muted_until": until}
