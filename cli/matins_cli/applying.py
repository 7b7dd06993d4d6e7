"""Check, then apply: shared by `matins apply` and `matins dev`."""

from collections.abc import Iterable

from matins.fleet import Fleet
from matins.workspace.apply import Change, apply_jobs
from matins_cli import output
from matins_cli.arguments import operator
from matins_worker.check import check_workspace


def apply_workspace(fleet: Fleet, *, force: bool = False) -> list[Change]:
    found = check_workspace(fleet.settings)
    changes = apply_jobs(fleet, found.sound_jobs(), by=operator(), force=force)
    for warning in (*found.catalogue.problems, *found.warnings):
        output.warn(str(warning))
    for job in (change.job for change in changes if change.change == "kept"):
        output.warn(f"{job} stays rolled back until its file changes, or `matins apply --force`")
    return changes


def print_changes(changes: Iterable[Change]) -> None:
    for change in changes:
        output.say(output.status(change.change), f" {change.job} v{change.version}")
