"""Stores a workspace's job files: all of them, or none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from matins.fleet import Fleet
from matins.store.register import jobs, schedules, standings
from matins.store.upkeep import audit
from matins.workspace.job_files import JobFile


@dataclass(frozen=True)
class Change:
    job: str
    version: int
    change: Literal["created", "updated", "unchanged", "removed"]


def apply_jobs(fleet: Fleet, files: Sequence[JobFile], *, by: str) -> list[Change]:
    """A job whose file is gone stops firing. Its history and its runs in flight stay."""
    changes = []
    with fleet.db.transaction() as tx:
        tx.serialize("apply")
        stored, now = jobs.stored(tx), tx.now()
        for file in files:
            old = stored.pop(file.name, None)
            if old and not old.removed and old.source == file.document.text:
                changes.append(Change(file.name, old.version, "unchanged"))
                continue
            version = jobs.add_version(tx, file.name, file.document.text, file.job)
            schedules.replace(tx, file.name, file.job.schedules(file.name), now)
            changes.append(Change(file.name, version, "updated" if old else "created"))
        for old in stored.values():
            if not old.removed:
                jobs.remove(tx, old.name)
                schedules.replace(tx, old.name, [], now)
                changes.append(Change(old.name, old.version, "removed"))
        for change in changes:
            if change.change != "unchanged":
                standings.check_soon(tx, change.job)
                audit.add(tx, by, "apply", change.job, note=f"{change.change} v{change.version}")
    return changes
