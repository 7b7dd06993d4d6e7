"""Comparing a job's versions, and going back to one."""

import json
from collections import defaultdict
from collections.abc import Iterator
from difflib import unified_diff
from typing import Any

from matins.app_context import AppContext
from matins.db.database import Sql
from matins.db.registry import jobs, skills
from matins.db.registry.jobs import Stored
from matins.db.system import audit
from matins.definitions.chains import Chains
from matins.definitions.config import CONFIG_FILE
from matins.definitions.job_file import Definition
from matins.definitions.job_files import read_job
from matins.definitions.references import config_faults, skill_faults
from matins.definitions.yaml_tree import Location
from matins.errors import MatinsError, NotFound
from matins.operations.revisions.storing import Change, store


def listed(app: AppContext, job: str) -> list[dict[str, Any]]:
    """Newest first."""
    return [
        {"version": v.version, "created_at": v.created_at, "by": v.actor, "restores": v.restores}
        | {"edited": v.edited, "files": [] if v.instance_of else list(v.files)}
        | {"instance_of": v.instance_of, "made_from": v.made_from}
        for v in reversed(jobs.history(app.db, job))
    ]


def origin(version: dict[str, Any]) -> str:
    """Where a listed version came from, in words."""
    if version["instance_of"]:
        return f"{version['instance_of']} v{version['made_from']}"
    if version["restores"]:
        return f"a rollback to v{version['restores']}"
    return "an edit" if version["edited"] else "apply"


def compare(app: AppContext, job: str, old: int, new: int | None = None) -> str:
    """A unified diff of the job's file and of the files it includes. `new` defaults to the last."""
    history = jobs.history(app.db, job)
    sides = [numbered(history, old), history[-1] if new is None else numbered(history, new)]
    sides = [_with_text(app.db, side) for side in sides]
    before, after = (side.files | _shared_vars(side) for side in sides)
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


def texts(app: AppContext, job: str, number: int) -> dict[str, str]:
    """Of one version's files, by their paths."""
    version = _with_text(app.db, numbered(jobs.history(app.db, job), number))
    return version.files | (_shared_vars(version) if version.shared_vars else {})


def _with_text(sql: Sql, version: Stored) -> Stored:
    """An instance has none of its own."""
    if version.instance_of and version.made_from:
        return numbered(jobs.history(sql, version.instance_of), version.made_from)
    return version


def _shared_vars(version: Stored) -> dict[str, str]:
    lines = (f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in version.shared_vars.items())
    return {f"the vars from {CONFIG_FILE}": "\n".join(sorted(lines))}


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
        if current.matches(restored := _as_it_was(app, tx, target)):
            return Change(job, current.version, "unchanged")
        for name, _, fault in faults_among(app, tx, restored):
            raise MatinsError(f"version {number} no longer fits with {name}: {fault}")
        for name, fault in _lacks(app, tx, restored):
            raise MatinsError(f"version {number} can no longer run as {name}: {fault}")
        first = target.restores or target.version
        version, _ = store(tx, app, restored, by, restores=first, edited=target.edited)
        audit.add(tx, by, "rollback", job, note=f"v{version} restores v{first}")
    return Change(job, version, "restored")


def _lacks(app: AppContext, sql: Sql, file: Definition) -> Iterator[tuple[str, str]]:
    catalogue = skills.catalogue(sql)
    for name, job in file.jobs.items():
        yield from ((name, fault) for _, fault in config_faults(job, app.config()))
        if catalogue.skills:  # Or no `apply` has recorded them.
            yield from ((name, fault) for _, fault in skill_faults(job, catalogue))


def _as_it_was(app: AppContext, sql: Sql, old: Stored) -> Definition:
    if old.has_instances:
        return read_job(app.settings, old.name, old.source, old.includes, old.shared_vars)
    return Definition(
        name=old.name,
        job=app.versions.get(sql, old.name, old.version).job,
        source=old.source,
        includes=old.includes,
        shared_vars=old.shared_vars,
    )


def in_use(sql: Sql, job: str) -> Stored:
    """The current version of a job that has a file."""
    if (current := jobs.latest(sql, job)).removed:
        raise MatinsError(f"{job} has been removed. Put its file back, and run `matins apply`.")
    if current.instance_of:
        raise MatinsError(f"{job} has no file of its own. Do that to {current.instance_of}.")
    return current


def faults_among(
    app: AppContext, sql: Sql, file: Definition
) -> Iterator[tuple[str, Location, str]]:
    """What would be wrong between the applied jobs, and in which, if this one took its place."""
    applied = (each for each in jobs.applied(sql) if not each.removed)
    others = {j.name: j for j in applied if file.name not in (j.name, j.instance_of)}
    for name in others.keys() & file.instances.keys():
        yield file.name, ("instances",), f"there is another job named {name}; rename one of them"
    instances = defaultdict(list, {file.name: [*file.instances]} if file.instances else {})
    for each in (each for each in others.values() if each.instance_of):
        instances[str(each.instance_of)].append(each.name)
    running = (each for each in others.values() if not each.has_instances)
    everyone = {j.name: app.versions.get(sql, j.name, j.version).job for j in running} | file.jobs
    chains = Chains(everyone, dict(instances))
    for name in everyone:
        of = file.name if name in file.jobs else others[name].instance_of or name
        yield from ((of, *fault) for fault in chains.faults(name))


def numbered(history: list[Stored], number: int) -> Stored:
    if not 1 <= number <= len(history):
        raise NotFound(f"{history[0].name} has versions 1 to {len(history)}, and no {number}.")
    return history[number - 1]
