"""Commands about a job's slots: those to come, and those that have gone by."""

import heapq
from datetime import UTC, datetime
from itertools import groupby, islice
from typing import TYPE_CHECKING, Annotated, Literal
from zoneinfo import ZoneInfo

import typer

from matins.errors import InvalidWorkspace, MatinsError
from matins_cli import output, progress
from matins_cli.arguments import Jobs, Tags, WaitFlag, connect, operator, selector, time_argument
from matins_cli.completion import job_names
from matins_cli.output import JsonFlag

if TYPE_CHECKING:
    from matins.definitions.job import Job
    from matins.operations.backfill import Backfill


def next_slots(
    what: Annotated[str, typer.Argument(metavar="JOB_OR_CRON", autocompletion=job_names)],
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
            if not job.enabled:
                output.warn(f"{what} has `enabled: false`, so no slot fires")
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
    start: Annotated[str, typer.Option("--from", metavar="TIME", help="In the job's zone.")],
    end: Annotated[
        str, typer.Option("--to", metavar="TIME", help="Included. A date means all of that day.")
    ],
    job: Jobs = None,
    tags: Tags = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the slots.")] = False,
    wait: WaitFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a job for each past slot that has not run, oldest first."""
    from matins.operations import backfill
    from matins.operations.controls import is_one_job
    from matins.operations.listings import briefs

    chosen = selector(job, tags, required=True)
    with connect() as app:
        plans, one = backfill.plan_backfills(app, chosen, start, end), is_one_job(app.db, chosen)
        if dry_run:
            return _print_plans(plans, one, as_json)
        count = sum(len(plan.firings) for plan in plans)
        firing = progress.counted(backfill.backfill(app, plans, by=operator()), "Firing", count)
        made = [run for run in firing if run]
        failed = [run for run in made if run.state == "failed"]
        made = progress.wait_for(app, made) if wait else made
        listed = briefs(app, made)
    if as_json:
        output.print_json(listed)
    else:
        for run in made:
            output.say(
                f"{run.id}  ",
                f"{run.job}  " * (not one),
                f"{run.key}  {run.reason or run.verdict or run.state}",
            )
        ran = sum(plan.already_ran for plan in plans) + count - len(made)
        output.say(f"Fired: {len(made)}. Already run: {ran}.")
    if failed:
        raise MatinsError(f"{len(failed)} of the slots failed at once: {failed[0].headline}")
    raise typer.Exit(progress.exit_status(made) if wait else 0)


def _print_plans(plans: list["Backfill"], one: bool, as_json: bool) -> None:
    slots = [
        (plan.version.name, firing.slot.astimezone(plan.version.job.zone))
        for plan in plans
        for firing in plan.firings
        if firing.slot
    ]
    if as_json:
        return output.print_json(
            [slot if one else {"job": job, "slot": slot} for job, slot in slots]
        )
    lines = [f"{job}  " * (not one) + slot.isoformat() for job, slot in slots]
    summary = f"To run: {len(slots)}. Already run: {sum(plan.already_ran for plan in plans)}."
    return output.say("\n".join([*lines, summary]))


def _find_job(name: str) -> "Job":
    """The file on disk, so that a change can be previewed. Failing that, the applied job."""
    from matins.definitions.job_files import file_of, load_jobs
    from matins.settings import load_settings

    settings = load_settings()
    if (settings.root / "jobs").is_dir():
        files, problems = load_jobs(settings)
        if file := file_of(files, name):
            return file.jobs.get(name, file.job)
        if own := [
            p for p in problems if f"jobs/{name}.".startswith(f"{p.file.rpartition('.')[0]}.")
        ]:
            raise InvalidWorkspace(
                *(p for p in problems if p in own or p.file.startswith("calendars/"))
            )
    try:
        app = connect()
    except MatinsError as error:
        raise MatinsError(f"unknown job {name!r}: it is not in jobs/, and {error}") from None
    with app:
        return app.versions.current(app.db, name).job
