"""Commands that change nothing."""

import heapq
from datetime import UTC, datetime
from itertools import groupby, islice
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from matins.errors import InvalidWorkspace, MatinsError
from matins_cli import output
from matins_cli.arguments import RunId, connect, time_argument
from matins_cli.output import JsonFlag, status
from matins_cli.rows import job_row, run_rows
from matins_cli.timeline import print_timeline

if TYPE_CHECKING:
    from matins.workspace.job import Job


def jobs(as_json: JsonFlag = False) -> None:
    """List the applied jobs."""
    from matins.runs.reports import list_jobs

    with connect() as fleet:
        found = list_jobs(fleet)
    if as_json:
        return output.print_json(found)
    if not found:
        return output.say("No jobs yet. `matins apply` stores the files in jobs/.")
    for job in found:
        if job["problem"]:
            output.warn(f"the clock of {job['name']} is set aside: {job['problem']}")
    return output.table(
        ("JOB", "OWNER", "REVIEW BY", "NEXT SLOT", "LAST RUN", "NO-OPS", "24H SPEND", "STATE"),
        map(job_row, found),
    )


def runs(
    job: Annotated[str | None, typer.Argument()] = None,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000)] = 20,
    as_json: JsonFlag = False,
) -> None:
    """List runs, newest first."""
    from matins.runs.reports import list_runs

    with connect() as fleet:
        found = list_runs(fleet, job, limit)
    if as_json:
        return output.print_json(found)
    if not found:
        return output.say("No runs yet.")
    return output.table(
        ("RUN", "JOB", "FIRED", "OUTCOME", "HEADLINE"),
        run_rows(found),
    )


def show(run_id: RunId, as_json: JsonFlag = False) -> None:
    """Print a run as a timeline."""
    from matins.runs.reports import show_run

    with connect() as fleet:
        (output.print_json if as_json else print_timeline)(show_run(fleet, run_id))


def audit(
    job: Annotated[str | None, typer.Argument()] = None,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000)] = 50,
    as_json: JsonFlag = False,
) -> None:
    """List what operators have done, newest first."""
    from matins.store.register.jobs import require_known
    from matins.store.upkeep.audit import newest

    with connect() as fleet:
        if job:
            require_known(fleet.db, job)
        found = newest(fleet.db, job, limit)
    if as_json:
        return output.print_json(found)
    return output.table(
        ("WHEN", "WHO", "ACTION", "JOB", "RUN", "NOTE"),
        ((a.at, a.actor, a.action, a.job, a.run_id and a.run_id[:8], a.note) for a in found),
    )


def doctor(as_json: JsonFlag = False) -> None:
    """Check the whole installation, and say how to fix what is wrong."""
    from matins.settings import load_settings
    from matins_cli.doctor import examine

    findings = list(examine(load_settings()))
    if as_json:
        output.print_json(findings)
    else:
        rows = ((status(f.status), f.check, str(f)) for f in findings)
        output.table(("STATUS", "CHECK", "DETAIL"), rows, header=False)
    if any(finding.status == "failed" for finding in findings):
        raise typer.Exit(1)


def next_slots(
    what: Annotated[str, typer.Argument(metavar="JOB_OR_CRON")],
    tz: Annotated[str | None, typer.Option(help="Default: the job's zone, or UTC.")] = None,
    after: Annotated[str | None, typer.Option(metavar="TIME", help="Default: now.")] = None,
    count: Annotated[int, typer.Option(min=1, max=10_000)] = 5,
    as_json: JsonFlag = False,
) -> None:
    """Print the next slots of a job or a cron expression."""
    from matins.workspace.clocks import Clock, Cron, check_cron, check_zone

    clocks: list[Clock]
    try:
        zone = ZoneInfo(check_zone(tz or "UTC"))
        if any(sign in what for sign in " \t*@"):
            clocks = [Cron(check_cron(what), zone)]
        else:
            job = _find_job(what)
            zone = zone if tz else job.zone
            clocks = [schedule.clock for schedule in job.schedules(what)]
    except ValueError as error:
        raise MatinsError(str(error)) from None
    start = time_argument("--after", after, zone) if after else datetime.now(UTC)
    merged = groupby(heapq.merge(*(clock.after(start) for clock in clocks)))
    slots = [slot.astimezone(zone) for slot, _ in islice(merged, count)]
    if as_json:
        return output.print_json(slots)
    lines = (f"{slot.isoformat()}  {slot:%A}" for slot in slots)
    return output.say("\n".join(lines) or f"{what} has no clock trigger.")


def _find_job(name: str) -> "Job":
    """The file on disk, so that a change can be previewed. Failing that, the applied job."""
    from matins.settings import load_settings
    from matins.workspace.job_files import load_jobs

    settings = load_settings()
    if (settings.root / "jobs").is_dir():
        files, problems = load_jobs(settings)
        if own := [p for p in problems if p.file.rpartition(".")[0] == f"jobs/{name}"]:
            raise InvalidWorkspace(*own)
        for file in files:
            if file.name == name:
                return file.job
    try:
        fleet = connect()
    except MatinsError as error:
        raise MatinsError(f"unknown job {name!r}: it is not in jobs/, and {error}") from None
    with fleet:
        return fleet.versions.current(fleet.db, name).job
