"""The duties that keep events coming: relays from job to job, and a watch on the polled sources."""

from contextlib import suppress

from matins.errors import BacklogFull
from matins.fleet import Fleet
from matins.keeper.batches import BATCH, isolated
from matins.notify.messages import Message, post
from matins.runs.admission import admit
from matins.runs.events import event_firing
from matins.store.register import jobs, relays, sources
from matins.store.upkeep import heartbeats


def admit_relays(fleet: Fleet) -> None:
    for job in relays.waiting_jobs(fleet.db):
        with isolated(job=job), suppress(BacklogFull):  # They keep until there is room.
            for _ in range(BATCH):
                if not _admit_oldest(fleet, job):
                    break


def _admit_oldest(fleet: Fleet, job: str) -> bool:
    with fleet.db.transaction() as tx:
        if (relay := relays.take_oldest(tx, job)) is None:
            return False
        version = fleet.versions.current(tx, job) if jobs.is_applied(tx, job) else None
        if version is None or (trigger := version.job.trigger_named(relay.name)) is None:
            return True  # It no longer follows that job.
        firing = event_firing(trigger, fleet.settings, input=relay.input, **relay.event)
        admission = admit(tx, fleet, version, firing)
    admission.announce(fleet.broker)
    return True


def watch_sources(fleet: Fleet) -> None:
    """A source that nobody can poll must not look like one with nothing new."""
    with fleet.db.transaction() as tx:
        for change in sources.take_changes(tx, BATCH):
            job, name = change.job, change.name
            headline = f"{job} is reading its {name} again."
            message = Message(event="message", job=job, headline=headline, recovered=True)
            if change.overdue:
                beating = any(process.role == "beat" for process in heartbeats.alive(tx))
                why = (change.error or "It has not answered.") if beating else "No beat is running."
                headline = f"{job} is overdue: its {name} is not being read. {why}"
                message = Message(event="overdue", job=job, headline=headline)
            post(tx, message, fleet.versions.readable(tx, job), problem=True)
