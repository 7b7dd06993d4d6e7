"""Check, then apply: shared by `matins apply` and `matins dev`."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import groupby

from matins.app_context import AppContext
from matins.db.registry import jobs
from matins.db.registry.selection import EVERY, select
from matins.errors import MatinsError, some_of, suggest
from matins.operations.revisions.apply import apply_jobs
from matins.operations.revisions.storing import Change
from matins_cli import output
from matins_cli.arguments import operator
from matins_worker.check import check_workspace

_MOST_NAMED = 8
_SAME = ("unchanged", "kept")


def apply_workspace(
    app: AppContext, *, force: bool = False, overwrite: Collection[str] = ()
) -> list[Change]:
    found = check_workspace(app.settings)
    names = [*(file.name for file in found.sound_jobs()), *jobs.names(app.db)]
    for name in set(overwrite) - set(names):
        raise MatinsError(f"--overwrite: there is no job {name!r}; {suggest(name, names)}")
    was_on = _enabled(app)
    changes = apply_jobs(
        app,
        found.jobs,
        by=operator(),
        overwrite=names if force else overwrite,
        catalogue=found.catalogue,
        lane_settings=app.config().lanes,
    )
    for warning in (*found.catalogue.problems, *found.warnings):
        output.warn(str(warning))
    if off := [job.name for job in select(app.db, EVERY) if job.name in was_on and not job.enabled]:
        output.warn(
            f"these now have `enabled: false`, and will not run: {some_of(off, _MOST_NAMED)}"
        )
    for job in (
        change.job for change in changes if change.change == "kept" and not change.instance_of
    ):
        how = "as it was edited" if jobs.latest(app.db, job).edited else "rolled back"
        output.warn(
            f"{job} stays {how}. `matins export {job}` writes that to its files, "
            f"and `matins apply --overwrite {job}` undoes it."
        )
    return changes


def _enabled(app: AppContext) -> set[str]:
    return {job.name for job in select(app.db, EVERY) if job.can_run and job.enabled}


def print_changes(changes: Iterable[Change]) -> None:
    """A job's instances take one line for each kind of change."""
    for job, group in groupby(changes, key=lambda change: change.instance_of or change.job):
        instances = defaultdict(list)
        for change in group:
            if change.instance_of:
                instances[change.change].append(change.job.removeprefix(f"{job}."))
            else:
                output.say(output.status(change.change), f" {job} v{change.version}")
        for kind, names in instances.items():
            count = f" {len(names):,} instance{'s' * (len(names) > 1)} of {job}"
            which = "" if kind in _SAME else f": {some_of(names, _MOST_NAMED)}"
            output.say("  ", output.status(kind), count, which)
