"""Commands about a job's slots: those to come, and those that have gone by."""

import heapq
from datetime import UTC, datetime
from itertools import groupby, islice
from typing import TYPE_CHECKING, Annotated, Literal
from zoneinfo import ZoneInfo

import typer

from matins.errors import InvalidWorkspace, MatinsError
from matins_cli import output
from matins_cli.arguments import connect, operator, time_argument
from matins_cli.output import JsonFlag

if TYPE_CHECKING:
    from matins.definitions.job import Job


def next_slots(
    what: Annotated[str, typer.Argument(metavar="JOB_OR_CRON")],
    tz: Annotated[str | None, typer.Option(help="Default: the job's zone, or UTC.")] = None,
    after: Annotated[str | None, typer.Option(metavar="TIME", help="Default: now.")] = None,
    count: Annotated[int, typer.Option(min=1, max=10_000)] = 5,
    dialect: Annotated[
        Literal["unix", "spring", "quartz"] | None,
        typer.Option(case_sensitive=False, help="Of an expression. XXL-JOB's is quartz."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Print the next slots of a job or a cron expression, and what it means."""
    from matins.definitions.timing.clocks import Clock, Cron, OnWorkingDays
    from matins.definitions.timing.dialects import read_cron
    from matins.definitions.timing.zones import check_zone

    clocks: list[Clock]
    try:
        zone = ZoneInfo(check_zone(tz or "UTC"))
        if any(sign in what for sign in "*@") or len(what.split()) > 1:
            clocks = [Cron(read_cron(what, dialect), zone)]
        elif dialect:
            raise ValueError("--dialect is for an expression; a job's triggers name their own")
        else:
            job = _find_job(what)
            zone = zone if tz else job.zone
            clocks = [schedule.clock for schedule in job.schedules(what)]
    except ValueError as error:
        raise MatinsError(str(error)) from None
    start = time_argument("--after", after, zone) if after else datetime.now(UTC)

    slots, doubt = [], None
    merged = groupby(heapq.merge(*(clock.after(start) for clock in clocks)))
    for slot, _ in islice(merged, count):
        doubts = (c.doubt(slot) for c in clocks if isinstance(c, OnWorkingDays))
        if doubt := next(filter(None, doubts), None):
            break
        slots.append(slot.astimezone(zone))
    if as_json:
        output.print_json(slots)
    else:
        for clock in clocks:
            output.note(str(clock))
        if not (slots or doubt):
            output.note("There is no slot to come." if clocks else f"{what} has no clock trigger.")
        for slot in slots:
            output.say(f"{slot.isoformat()}  {slot:%A}")
    if doubt:
        raise MatinsError(doubt)


def backfill(
    job: str,
    start: Annotated[str, typer.Option("--from", metavar="TIME", help="In the job's zone.")],
    end: Annotated[
        str, typer.Option("--to", metavar="TIME", help="Included. A date means all of that day.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the slots.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a job for each past slot that has not run, oldest first."""
    from matins.operations import backfill
    from matins.operations.listings import briefs

    failed = []
    with connect() as app:
        plan = backfill.plan_backfill(app, job, start, end)
        zone = plan.version.job.zone
        if dry_run:
            slots = [firing.slot.astimezone(zone) for firing in plan.firings if firing.slot]
            found, lines = list[object](slots), [slot.isoformat() for slot in slots]
            summary = f"To run: {len(slots)}. Already run: {plan.already_ran}."
        else:
            made = backfill.backfill(app, plan, by=operator())
            failed = [run for run in made if run.state == "failed"]
            found = list(briefs(app, made))
            lines = [f"{run.id}  {run.key}  {run.reason or run.state}" for run in made]
            ran = plan.already_ran + len(plan.firings) - len(made)
            summary = f"Fired: {len(made)}. Already run: {ran}."
    if as_json:
        output.print_json(found)
    else:
        output.say("\n".join([*lines, summary]))
    if failed:
        raise MatinsError(f"{len(failed)} of the slots failed at once: {failed[0].headline}")


def _find_job(name: str) -> "Job":
    """The file on disk, so that a change can be previewed. Failing that, the applied job."""
    from matins.definitions.job_files import load_jobs
    from matins.settings import load_settings

    settings = load_settings()
    if (settings.root / "jobs").is_dir():
        files, problems = load_jobs(settings)
        for file in files:
            if file.name == name:
                return file.job
        if any(p.file.rpartition(".")[0] == f"jobs/{name}" for p in problems):
            related = (f"jobs/{name}.", "calendars/")
            raise InvalidWorkspace(*(p for p in problems if p.file.startswith(related)))
    try:
        app = connect()
    except MatinsError as error:
        raise MatinsError(f"unknown job {name!r}: it is not in jobs/, and {error}") from None
    with app:
        return app.versions.current(app.db, name).job
