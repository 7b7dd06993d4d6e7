"""Stores a workspace's job files: all of them, or none."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from matins.fleet import Fleet
from matins.store.database import Transaction
from matins.store.register import jobs, relays, schedules, sources, standings
from matins.store.upkeep import audit
from matins.workspace.job import Job
from matins.workspace.job_files import JobFile
from matins.workspace.triggers import Polled

_LEASES_UNPOLLED = 4


@dataclass(frozen=True)
class Change:
    job: str
    version: int
    change: Literal["created", "updated", "unchanged", "removed", "restored", "kept"]


def apply_jobs(
    fleet: Fleet, files: Sequence[JobFile], *, by: str, force: bool = False
) -> list[Change]:
    """A job whose file is gone stops firing. Its history and its runs in flight stay.

    Unless by `force`, a rollback is `kept` until the file that it set aside has changed.
    """
    changes = []
    with fleet.db.transaction() as tx:
        tx.serialize("apply")
        stored = jobs.stored(tx)
        for file in files:
            old = stored.pop(file.name, None)
            # Files that have caught up with a rollback end it, as a version of their own.
            if old and old.matches(file) and not old.restores:
                changes.append(Change(file.name, old.version, "unchanged"))
                continue
            if old and not force and _was_rolled_back(tx, old, file):
                changes.append(Change(file.name, old.version, "kept"))
                continue
            version = jobs.add_version(
                tx, file.name, file.document.text, file.includes, file.job, by
            )
            set_triggers(tx, fleet, file.name, file.job)
            changes.append(Change(file.name, version, "updated" if old else "created"))
        for old in stored.values():
            if not old.removed:
                jobs.remove(tx, old.name)
                set_triggers(tx, fleet, old.name, None)
                changes.append(Change(old.name, old.version, "removed"))
        for change in changes:
            if change.change not in ("unchanged", "kept"):
                standings.check_soon(tx, change.job)
                audit.add(tx, by, "apply", change.job, note=f"{change.change} v{change.version}")
    return changes


def _was_rolled_back(tx: Transaction, current: jobs.Stored, file: JobFile) -> bool:
    if current.restores is None:
        return False
    applied = [each for each in jobs.history(tx, file.name) if each.restores is None]
    return applied[-1].matches(file)


def set_triggers(tx: Transaction, fleet: Fleet, name: str, job: Job | None) -> None:
    triggers = job.triggers if job else []
    slack = timedelta(seconds=fleet.settings.lease_seconds * _LEASES_UNPOLLED)
    slack = job.deadline if job and job.deadline else slack
    polled = [trigger.source for trigger in triggers if isinstance(trigger.source, Polled)]
    schedules.replace(tx, name, job.schedules(name) if job else [])
    sources.replace(tx, name, {source.identity: source.every + slack for source in polled})
    relays.subscribe(tx, name, [trigger.job for trigger in triggers if trigger.job])
