"""A job's versions."""

from typing import Annotated

import typer

from matins.errors import MatinsError
from matins_cli import output
from matins_cli.arguments import Job, connect, operator
from matins_cli.output import JsonFlag

_STYLES = {"+": "green", "-": "red", "@": "dim"}


def versions(
    job: Job,
    numbers: Annotated[
        list[int] | None,
        typer.Argument(metavar="[OLD [NEW]]", help="Compare these. NEW defaults to the current."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List a job's versions, or compare two."""
    from matins.operations.revisions.versions import compare, listed, origin

    if len(numbers or ()) > 2:
        raise MatinsError("give at most two versions to compare")
    with connect() as app:
        if numbers:
            return _print_diff(compare(app, job, *numbers), as_json)
        found = listed(app, job)
    if as_json:
        return output.print_json(found)
    rows = ((v["version"], v["created_at"], v["by"], origin(v)) for v in found)
    return output.table(("VERSION", "STORED", "BY", "FROM"), rows)


def rollback(
    job: Job,
    version: Annotated[int | None, typer.Argument(help="Default: the one before.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Put an earlier version back in use. Runs in flight keep theirs."""
    from matins.operations.revisions.versions import rollback
    from matins_cli.applying import print_changes

    with connect() as app:
        change = rollback(app, job, version, by=operator())
    if as_json:
        output.print_json(change)
    else:
        print_changes([change])


def export(
    jobs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[JOB]...", help="Default: all that were edited or rolled back."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Also replace changes that were never applied.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write the versions in use back to the workspace's files."""
    from matins.operations.revisions.export import export_jobs

    with connect() as app:
        written = export_jobs(app, jobs or [], force=force)
    if as_json:
        return output.print_json(written)
    for path in written:
        output.say(output.status("updated"), f" {path}")
    return output.say("Commit that, then run `matins apply`." if written else "Nothing to write.")


def _print_diff(diff: str, as_json: bool) -> None:
    if as_json:
        return output.print_json({"diff": diff})
    for line in diff.splitlines() or ["They are the same."]:
        output.say(output.text(line, _STYLES.get(line[:1], "")))
    return None
