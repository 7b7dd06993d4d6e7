"""Comparing a job's versions, and going back to one."""

from collections.abc import Iterator
from difflib import unified_diff
from typing import Any

from matins.app_context import AppContext
from matins.db.database import Sql
from matins.db.registry import job_status, jobs
from matins.db.registry.jobs import Stored
from matins.db.system import audit
from matins.definitions.chains import chain_faults
from matins.definitions.job import Job
from matins.definitions.yaml_tree import Location
from matins.errors import MatinsError, NotFound
from matins.operations.revisions.apply import Change, set_triggers


def listed(app: AppContext, job: str) -> list[dict[str, Any]]:
    """Newest first."""
    return [
        {"version": v.version, "created_at": v.created_at, "by": v.actor, "restores": v.restores}
        | {"edited": v.edited, "files": list(v.files)}
        for v in reversed(jobs.history(app.db, job))
    ]


def origin(version: dict[str, Any]) -> str:
    """Where a listed version came from, in words."""
    if version["restores"]:
        return f"a rollback to v{version['restores']}"
    return "an edit" if version["edited"] else "apply"


def compare(app: AppContext, job: str, old: int, new: int | None = None) -> str:
    """A unified diff of the job's file and of the files it includes. `new` defaults to the last."""
    history = jobs.history(app.db, job)
    sides = [numbered(history, old), history[-1] if new is None else numbered(history, new)]
    before, after = (side.files for side in sides)
    return "".join(
        f"{line}\n"
        for path in before | after
        for line in unified_diff(
            before.get(path, "").splitlines(),
            after.get(path, "").splitlines(),
            f"{path} (v{sides[0].version})",
            f"{path} (v{sides[1].version})",
            lineterm="",
        )
    )


def rollback(app: AppContext, job: str, number: int | None, *, by: str) -> Change:
    """Make a new version that copies an old one: by default, the one before that now in use."""
    with app.db.transaction() as tx:
        tx.serialize("apply")
        history, current = jobs.history(tx, job), in_use(tx, job)
        if number is None:
            number = (current.restores or current.version) - 1
            if not number:
                raise MatinsError(f"{job} has no earlier version to go back to.")
        target = numbered(history, number)
        if (target.source, target.includes) == (current.source, current.includes):
            return Change(job, current.version, "unchanged")
        restored = app.versions.get(tx, job, target.version).job
        for name, _, fault in faults_among(app, tx, job, restored):
            raise MatinsError(f"version {number} no longer fits with {name}: {fault}")
        first = target.restores or target.version
        version = jobs.add_version(
            tx, job, target.source, target.includes, restored, by, first, target.edited
        )
        set_triggers(tx, app, job, restored)
        job_status.check_soon(tx, job)
        audit.add(tx, by, "rollback", job, note=f"v{version} restores v{first}")
    return Change(job, version, "restored")


def in_use(sql: Sql, job: str) -> Stored:
    if (current := jobs.latest(sql, job)).removed:
        raise MatinsError(f"{job} has been removed. Put its file back, and run `matins apply`.")
    return current


def faults_among(
    app: AppContext, sql: Sql, name: str, job: Job
) -> Iterator[tuple[str, Location, str]]:
    """What would be wrong between the applied jobs, and in which, if this one took its place."""
    applied = {s.name: s.version for s in jobs.stored(sql).values() if not s.removed}
    everyone = {n: app.versions.get(sql, n, number).job for n, number in applied.items()}
    everyone[name] = job
    for each in applied:
        yield from ((each, *fault) for fault in chain_faults(each, everyone, applied))


def numbered(history: list[Stored], number: int) -> Stored:
    if not 1 <= number <= len(history):
        raise NotFound(f"{history[0].name} has versions 1 to {len(history)}, and no {number}.")
    return history[number - 1]
