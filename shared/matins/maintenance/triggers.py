"""The tasks that keep events coming: job chaining, and a watch on the polled sources."""

from contextlib import suppress

from matins.app_context import AppContext
from matins.db.registry import chaining, jobs, sources
from matins.db.system import heartbeats
from matins.errors import BacklogFull
from matins.maintenance.batches import BATCH, isolated
from matins.notify.messages import Message, post
from matins.runs.admission import admit
from matins.runs.events import event_firing


def admit_chained(app: AppContext) -> None:
    for job in chaining.waiting_jobs(app.db):
        with isolated(job=job), suppress(BacklogFull):  # They keep until there is room.
            for _ in range(BATCH):
                if not _admit_oldest(app, job):
                    break


def _admit_oldest(app: AppContext, job: str) -> bool:
    with app.db.transaction() as tx:
        if (chained := chaining.take_oldest(tx, job)) is None:
            return False
        version = app.versions.current(tx, job) if jobs.is_applied(tx, job) else None
        if version is None or (trigger := version.job.trigger_named(chained.name)) is None:
            return True  # It no longer follows that job.
        firing = event_firing(trigger, app.settings, input=chained.input, **chained.event)
        admission = admit(tx, app, version, firing)
    admission.announce(app.broker)
    return True


def watch_sources(app: AppContext) -> None:
    """A source that nobody can poll must not look like one with nothing new."""
    with app.db.transaction() as tx:
        for change in sources.take_changes(tx, BATCH):
            job, name = change.job, change.name
            headline = f"{job} is reading its {name} again."
            message = Message(event="message", job=job, headline=headline, recovered=True)
            if change.overdue:
                beating = any(process.role == "beat" for process in heartbeats.alive(tx))
                why = (change.error or "It has not answered.") if beating else "No beat is running."
                headline = f"{job} is overdue: its {name} is not being read. {why}"
                message = Message(event="overdue", job=job, headline=headline)
            post(tx, message, app.versions.readable(tx, job), problem=True)
