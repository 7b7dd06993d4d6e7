"""Comparing a job's versions, and going back to one."""

from difflib import unified_diff
from typing import Any

from matins.errors import MatinsError, NotFound
from matins.fleet import Fleet
from matins.store.register import jobs, standings
from matins.store.register.jobs import Stored
from matins.store.upkeep import audit
from matins.workspace.apply import Change, set_triggers
from matins.workspace.chains import chain_faults


def listed(fleet: Fleet, job: str) -> list[dict[str, Any]]:
    """Newest first."""
    return [
        {"version": v.version, "created_at": v.created_at, "by": v.actor, "restores": v.restores}
        | {"files": [f"jobs/{job}.yaml", *v.includes]}
        for v in reversed(jobs.history(fleet.db, job))
    ]


def compare(fleet: Fleet, job: str, old: int, new: int | None = None) -> str:
    """A unified diff of the job's file and of the files it includes. `new` defaults to the last."""
    history = jobs.history(fleet.db, job)
    sides = [_numbered(history, old), history[-1] if new is None else _numbered(history, new)]
    before, after = ({f"jobs/{job}.yaml": side.source} | side.includes for side in sides)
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


def rollback(fleet: Fleet, job: str, number: int | None, *, by: str) -> Change:
    """Make a new version that copies an old one: by default, the one before that now in use."""
    with fleet.db.transaction() as tx:
        tx.serialize("apply")
        history = jobs.history(tx, job)
        current = history[-1]
        if current.removed:
            raise MatinsError(f"{job} has been removed. Put its file back, and run `matins apply`.")
        if number is None:
            number = (current.restores or current.version) - 1
            if not number:
                raise MatinsError(f"{job} has no earlier version to go back to.")
        target = _numbered(history, number)
        if (target.source, target.includes) == (current.source, current.includes):
            return Change(job, current.version, "unchanged")
        restored = fleet.versions.get(tx, job, target.version).job
        applied = [name for name, stored in jobs.stored(tx).items() if not stored.removed]
        others = {name: fleet.versions.current(tx, name).job for name in applied} | {job: restored}
        for name in applied:
            for _, fault in chain_faults(name, others, applied):
                raise MatinsError(f"version {number} no longer fits with {name}: {fault}")
        origin = target.restores or target.version
        version = jobs.add_version(tx, job, target.source, target.includes, restored, by, origin)
        set_triggers(tx, fleet, job, restored)
        standings.check_soon(tx, job)
        audit.add(tx, by, "rollback", job, note=f"v{version} restores v{origin}")
    return Change(job, version, "restored")


def _numbered(history: list[Stored], number: int) -> Stored:
    if not 1 <= number <= len(history):
        raise NotFound(f"{history[0].name} has versions 1 to {len(history)}, and no {number}.")
    return history[number - 1]
