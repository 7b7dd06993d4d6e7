"""Check, then apply: shared by `matins apply` and `matins dev`."""

from collections.abc import Collection, Iterable

from matins.app_context import AppContext
from matins.db.registry import jobs
from matins.errors import MatinsError, suggest
from matins.operations.revisions.apply import Change, apply_jobs
from matins_cli import output
from matins_cli.arguments import operator
from matins_worker.check import check_workspace


def apply_workspace(
    app: AppContext, *, force: bool = False, overwrite: Collection[str] = ()
) -> list[Change]:
    found = check_workspace(app.settings)
    names = [*(file.name for file in found.sound_jobs()), *jobs.names(app.db)]
    for name in set(overwrite) - set(names):
        raise MatinsError(f"--overwrite: there is no job {name!r}; {suggest(name, names)}")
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
    for job in (change.job for change in changes if change.change == "kept"):
        how = "as it was edited" if jobs.latest(app.db, job).edited else "rolled back"
        output.warn(
            f"{job} stays {how}. `matins export {job}` writes that to its files, "
            f"and `matins apply --overwrite {job}` undoes it."
        )
    return changes


def print_changes(changes: Iterable[Change]) -> None:
    for change in changes:
        output.say(output.status(change.change), f" {change.job} v{change.version}")
