"""Puts a new version of a job in use, with its instances and their triggers."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from matins.app_context import AppContext
from matins.db.database import Transaction
from matins.db.registry import chaining, job_status, jobs, schedules, sources, switches
from matins.definitions.job import Job
from matins.definitions.job_file import Definition
from matins.definitions.triggers import Polled

_LEASES_UNPOLLED = 4

Kind = Literal["created", "updated", "unchanged", "removed", "restored", "edited", "kept"]


@dataclass(frozen=True)
class Change:
    job: str
    version: int
    change: Kind
    instance_of: str | None = None


def store(
    tx: Transaction,
    app: AppContext,
    file: Definition,
    by: str,
    *,
    restores: int | None = None,
    edited: bool = False,
) -> tuple[int, list[Change]]:
    """The new version, and what became of each instance. One that is the same is left alone."""
    version = jobs.add_version(tx, file, by, restores, edited)
    old = {each.name: each for each in jobs.applied(tx, file.name, [*file.instances])}
    own = {name for name, it in old.items() if it.instance_of == file.name and not it.removed}
    changed = {
        name: job
        for name, job in file.instances.items()
        if name not in own or old[name].spec != jobs.spec_of(job)
    }
    gone = sorted(own - file.instances.keys())

    numbers = jobs.add_instances(tx, file.name, version, changed, by)
    jobs.remove(tx, gone)
    switches.inherit(tx, file.name, [name for name in changed if name not in own])
    running = {file.name: None if file.instances else file.job}
    set_triggers(tx, app, running | changed | dict.fromkeys(gone))

    def change(name: str) -> Change:
        if name in changed:
            return Change(name, numbers[name], "updated" if name in old else "created", file.name)
        kind: Kind = "unchanged" if name in file.instances else "removed"
        return Change(name, old[name].version, kind, file.name)

    return version, [change(name) for name in (*file.instances, *gone)]


def set_triggers(tx: Transaction, app: AppContext, of_jobs: Mapping[str, Job | None]) -> None:
    """None is for a job that no longer runs."""
    live = {name: job if job and job.enabled else None for name, job in of_jobs.items()}
    unpolled = timedelta(seconds=app.settings.lease_seconds * _LEASES_UNPOLLED)

    def patience(job: Job) -> dict[str, timedelta]:
        polled = (t.source for t in job.triggers if isinstance(t.source, Polled))
        return {source.identity: source.every + (job.deadline or unpolled) for source in polled}

    schedules.replace(tx, {n: job.schedules(n) if job else [] for n, job in live.items()})
    sources.replace(tx, {name: patience(job) if job else {} for name, job in live.items()})
    followed = {n: [t.job for t in job.triggers if t.job] if job else [] for n, job in live.items()}
    chaining.subscribe(tx, followed)
    job_status.check_soon(tx, list(live))
