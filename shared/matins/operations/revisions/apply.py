"""Stores a workspace's job files: all of them, or none."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from matins.app_context import AppContext
from matins.db.database import Transaction
from matins.db.execution import lanes
from matins.db.registry import chaining, job_status, jobs, schedules, skills, sources
from matins.db.system import audit
from matins.definitions.catalogue import Catalogue
from matins.definitions.job import Job
from matins.definitions.job_files import JobFile
from matins.definitions.lanes import Lane
from matins.definitions.triggers import Polled
from matins.errors import MatinsError

_LEASES_UNPOLLED = 4


@dataclass(frozen=True)
class Change:
    job: str
    version: int
    change: Literal["created", "updated", "unchanged", "removed", "restored", "edited", "kept"]


def apply_jobs(
    app: AppContext,
    files: Sequence[JobFile],
    *,
    by: str,
    overwrite: Collection[str] = (),
    catalogue: Catalogue | None = None,
    lane_settings: Mapping[str, Lane] | None = None,
) -> list[Change]:
    """A job whose file is gone stops firing. Its history and its runs in flight stay.

    Except in the jobs to `overwrite`, a rollback or an edit is `kept` until the file changes.
    """
    changes = []
    with app.db.transaction() as tx:
        tx.serialize("apply")
        stored = jobs.stored(tx)
        for file in files:
            old = stored.pop(file.name, None)
            if old and not old.removed:
                # Files that have caught up with a rollback or an edit make a version of their own.
                if old.matches(file) and old.from_file:
                    changes.append(Change(file.name, old.version, "unchanged"))
                    continue
                if not (old.matches(file) or file.name in overwrite) and _stands(tx, old, file):
                    changes.append(Change(file.name, old.version, "kept"))
                    continue
            version = jobs.add_version(
                tx, file.name, file.document.text, file.includes, file.job, by
            )
            set_triggers(tx, app, file.name, file.job)
            changes.append(Change(file.name, version, "updated" if old else "created"))
        for old in stored.values():
            if not old.removed:
                if old.edited and old.name not in overwrite:
                    raise MatinsError(
                        f"{old.actor} edited {old.name} in the console, and its file is gone. To "
                        f"remove the job with that edit, run `matins apply --overwrite {old.name}`."
                    )
                jobs.remove(tx, old.name)
                set_triggers(tx, app, old.name, None)
                changes.append(Change(old.name, old.version, "removed"))
        for change in changes:
            if change.change not in ("unchanged", "kept"):
                job_status.check_soon(tx, change.job)
                audit.add(tx, by, "apply", change.job, note=f"{change.change} v{change.version}")
        if catalogue:
            skills.replace(tx, catalogue)
        if lane_settings:
            lanes.replace(tx, lane_settings)
    return changes


def _stands(tx: Transaction, current: jobs.Stored, file: JobFile) -> bool:
    """Whether the file has nothing to add to a rollback or an edit. Raises if it would undo one."""
    if current.from_file:
        return False
    history = jobs.history(tx, file.name)
    applied = max(each.version for each in history if each.from_file)
    # An earlier edit may have been exported.
    if any(each.matches(file) for each in history[applied - 1 :] if each.from_file or each.edited):
        return True
    if current.edited:
        raise MatinsError(
            f"{current.actor} edited {file.name} in the console, and its files have changed too. "
            f"See `matins versions {file.name} {applied}`, copy what should stay into the files, "
            f"then run `matins apply --overwrite {file.name}`."
        )
    return False


def set_triggers(tx: Transaction, app: AppContext, name: str, job: Job | None) -> None:
    triggers = job.triggers if job else []
    slack = timedelta(seconds=app.settings.lease_seconds * _LEASES_UNPOLLED)
    slack = job.deadline if job and job.deadline else slack
    polled = [trigger.source for trigger in triggers if isinstance(trigger.source, Polled)]
    schedules.replace(tx, name, job.schedules(name) if job else [])
    sources.replace(tx, name, {source.identity: source.every + slack for source in polled})
    chaining.subscribe(tx, name, [trigger.job for trigger in triggers if trigger.job])
