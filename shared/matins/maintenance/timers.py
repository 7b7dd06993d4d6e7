"""What falls due by the clock alone: reminders of findings, and the end of a timed pause."""

from matins.app_context import AppContext
from matins.db.registry import findings, job_status, jobs, switches
from matins.db.system import audit
from matins.maintenance.batches import BATCH, isolated
from matins.notify.findings.tracking import follow_up


def fire_timers(app: AppContext) -> None:
    for job, scope in findings.due_scopes(app.db, BATCH):
        with isolated(job=job), app.db.transaction() as tx:
            version = app.versions.current(tx, job) if jobs.is_applied(tx, job) else None
            follow_up(tx, version, job, scope)
    for job in switches.with_ended_pause(app.db):
        with isolated(job=job), app.db.transaction() as tx:
            job_status.lock(tx, job)
            if switches.end_pause(tx, job):
                job_status.watch_afresh(tx, job)
                audit.add(tx, "matins", "resume", job, note="Its pause has ended.")
