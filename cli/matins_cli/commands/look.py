"""Commands that change nothing."""

from typing import Annotated

import typer

from matins_cli import output
from matins_cli.arguments import Jobs, RunId, Since, Tags, Until, connect, selector
from matins_cli.output import JsonFlag, status
from matins_cli.rows import job_row, run_rows
from matins_cli.timeline import print_timeline


def jobs(job: Jobs = None, tags: Tags = None, as_json: JsonFlag = False) -> None:
    """List the applied jobs."""
    from matins.operations.listings import list_jobs

    with connect() as app:
        found = list_jobs(app, selector(job, tags))
    if as_json:
        return output.print_json(found)
    if not found:
        return output.say("No jobs yet. `matins apply` stores the files in jobs/.")
    for each in found:
        if each["problem"]:
            output.warn(f"the clock of {each['name']} is set aside: {each['problem']}")
        for name, error in each["sources"].items():
            if error:
                output.warn(f"{each['name']} cannot read its {name}: {error}")
    described = any(each["tags"] or each["description"] for each in found)
    headings = (
        "JOB",
        "OWNER",
        "REVIEW BY",
        "NEXT SLOT",
        "LAST RUN",
        "NO-OPS",
        "24H SPEND",
        "STATE",
    )
    return output.table(
        headings + ("ABOUT",) * described,
        (job_row(each, described=described) for each in found),
        spare=("REVIEW BY", "NO-OPS", "OWNER", "ABOUT", "24H SPEND"),
    )


def runs(
    job: Jobs = None,
    tags: Tags = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000)] = 20,
    verdict: Annotated[str | None, typer.Option(help="A verdict, or a state.")] = None,
    key: Annotated[str | None, typer.Option()] = None,
    trace_id: Annotated[str | None, typer.Option()] = None,
    as_json: JsonFlag = False,
) -> None:
    """List runs, newest first."""
    from matins.db.execution.lookups import Search
    from matins.operations.listings import list_runs
    from matins.operations.times import stretch

    with connect() as app:
        search = Search(verdict, key, trace_id, None, *stretch(since, until, app.db.now()))
        found = list_runs(app, selector(job or None, tags), limit, search)
    if as_json:
        return output.print_json(found)
    if not found:
        return output.say("No runs yet." if search == Search() else "No run matches.")
    output.table(("RUN", "JOB", "FIRED", "OUTCOME", "HEADLINE"), run_rows(found))
    if since and len(found) == limit:
        output.note(f"These are the newest {limit:,}. For more, raise --limit.")
    return None


def show(run_id: RunId, as_json: JsonFlag = False) -> None:
    """Print a run as a timeline."""
    from matins.operations.listings import show_run

    with connect() as app:
        (output.print_json if as_json else print_timeline)(show_run(app, run_id))


def audit(
    job: Jobs = None,
    tags: Tags = None,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000)] = 50,
    as_json: JsonFlag = False,
) -> None:
    """List what operators have done, newest first."""
    from matins.operations.listings import list_actions

    with connect() as app:
        found = list_actions(app, selector(job or None, tags), limit)
    if as_json:
        return output.print_json(found)
    return output.table(
        ("WHEN", "WHO", "ACTION", "JOB", "RUN", "NOTE"),
        ((a.at, a.actor, a.action, a.job, a.run_id and a.run_id[:8], a.note) for a in found),
    )


def doctor(as_json: JsonFlag = False) -> None:
    """Check the whole installation, and say how to fix what is wrong."""
    from matins.settings import load_settings
    from matins_cli.doctor.checks import examine

    results = list(examine(load_settings()))
    if as_json:
        output.print_json(results)
    else:
        rows = ((status(f.status), f.check, str(f)) for f in results)
        output.table(("STATUS", "CHECK", "DETAIL"), rows, header=False)
    if any(result.status == "failed" for result in results):
        raise typer.Exit(1)
