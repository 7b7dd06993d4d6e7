"""Firing a job, and repairing a run."""

import os
from typing import TYPE_CHECKING, Annotated, Any

import typer

from matins.errors import MatinsError
from matins.outcome import SUCCESSES
from matins_cli import output, progress
from matins_cli.arguments import (
    EmbeddedFlag,
    Jobs,
    RunFunctionsFlag,
    RunId,
    Tags,
    WaitFlag,
    connect,
    json_argument,
    operator,
    selector,
    time_argument,
    use_dev_samples,
)
from matins_cli.completion import job_names
from matins_cli.output import JsonFlag
from matins_cli.replays import print_dry_run
from matins_cli.timeline import outcome, print_run

if TYPE_CHECKING:
    from matins.app_context import AppContext
    from matins.db.execution.runs import Run


def run(
    job: Jobs = None,
    tags: Tags = None,
    input: Annotated[str, typer.Option(metavar="JSON", help="JSON, @FILE, or - for stdin.")] = "{}",
    key: Annotated[str | None, typer.Option(help="A key that has run is not run again.")] = None,
    slot: Annotated[str | None, typer.Option(metavar="TIME", help="Run as this slot.")] = None,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="Run once, at this time.")] = None,
    wait: WaitFlag = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Try the file on disk, and write nothing.")
    ] = False,
    embedded: EmbeddedFlag = False,
    run_functions: RunFunctionsFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Fire a job by hand."""
    from matins.operations import controls

    chosen, data = selector(job, tags, required=True), json_argument("--input", input)
    if at if dry_run else embedded:
        raise MatinsError("--embedded goes with --dry-run, and --at does not")
    if run_functions and not dry_run:
        raise MatinsError("--run-functions goes with --dry-run")
    if dry_run:
        if tags or not job:
            raise MatinsError("--dry-run takes one job, and no --tag")
        use_dev_samples()
        raise typer.Exit(
            _dry_run(job, data, key, slot, as_json, embedded=embedded, run_functions=run_functions)
        )
    given = {"key": key, "slot": slot, "at": at, "traceparent": os.environ.get("TRACEPARENT")}
    with connect() as app:
        names, by = controls.to_fire(app.db, chosen), operator()
        firing = (controls.fire_by_hand(app, name, input=data, **given, by=by) for name in names)
        fired = list(progress.counted(firing, "Firing", len(names)))
        if job:
            _warn_if_unapplied(app, job)
        if wait:
            fired = progress.wait_for(app, fired)
        if controls.is_one_job(app.db, chosen):
            print_brief(app, fired[0], as_json)
        else:
            _print_many(app, fired, as_json)
    raise typer.Exit(progress.exit_status(fired) if wait else 0)


def _print_many(app: "AppContext", fired: list["Run"], as_json: bool) -> None:
    from matins.operations.listings import briefs

    listed = briefs(app, fired)
    if as_json:
        return output.print_json(listed)
    rows = ((run["id"][:8], run["job"], outcome(run), run["headline"]) for run in listed)
    output.table(("RUN", "JOB", "OUTCOME", "HEADLINE"), rows)
    return output.say(f"Runs: {progress.tally(fired)}.")


def retry(
    run_id: Annotated[
        str | None, typer.Argument(metavar="RUN", help="Or a job's name, as --job.")
    ] = None,
    job: Annotated[
        str | None, typer.Option(help="In bulk: this job's runs.", autocompletion=job_names)
    ] = None,
    tags: Tags = None,
    reason: Annotated[str | None, typer.Option(help="In bulk: runs with this reason.")] = None,
    since: Annotated[str | None, typer.Option(help="In bulk: ended since; a time, or 2h.")] = None,
    until: Annotated[str | None, typer.Option(help="In bulk: ended by then.")] = None,
    afresh: Annotated[
        bool, typer.Option("--afresh", help="Start over on the latest version; keyed writes stand.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Reopen a failed, blocked or cancelled run, or many."""
    from matins.db.registry import jobs
    from matins.operations import repair
    from matins.operations.listings import briefs
    from matins.operations.times import past_time

    with connect() as app:
        if job is None and run_id in jobs.names(app.db):
            run_id, job = None, run_id
        if (run_id is None) == (job is reason is since is until is None and not tags):
            raise MatinsError(
                "give either a run, or some of --job, --tag, --reason, --since and --until"
            )
        if run_id is not None:
            return print_brief(
                app, repair.retry(app, run_id, afresh=afresh, by=operator()), as_json
            )
        now = app.db.now()
        reopened, refusals = repair.retry_many(
            app,
            selector(job, tags),
            reason=reason,
            since=past_time("--since", since, now),
            until=past_time("--until", until, now),
            afresh=afresh,
            by=operator(),
        )
        listed = briefs(app, reopened)
    if as_json:
        output.print_json(listed)
    else:
        if not (listed or refusals):
            output.warn("no failed or blocked run matches; `matins runs` shows their reasons")
        output.say("".join(f"{r['id']}  {r['job']}\n" for r in listed), f"Reopened: {len(listed)}.")
    if refusals:
        raise MatinsError("\n".join(refusals))
    return None


def cancel(run_id: RunId, as_json: JsonFlag = False) -> None:
    """Stop a run before its next call."""
    from matins.operations import repair

    with connect() as app:
        print_brief(app, repair.cancel(app, run_id, by=operator()), as_json)


def resolve(
    run_id: RunId,
    happened: Annotated[bool, typer.Option("--happened", help="It took effect.")] = False,
    did_not: Annotated[
        bool, typer.Option("--did-not-happen", help="It did not: make the call again.")
    ] = False,
    result: Annotated[
        str | None,
        typer.Option(
            metavar="JSON", help="What it returned. Alone, it corrects an earlier answer."
        ),
    ] = None,
    write: Annotated[
        str | None, typer.Option(metavar="ID", help="Which write, where there are several.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say what became of a write whose outcome is unknown, or give its result later."""
    from matins.db.execution import events
    from matins.operations import settling

    if happened and did_not:
        raise MatinsError("give one of --happened and --did-not-happen")
    answer = happened if happened or did_not else None
    value = None if result is None else json_argument("--result", result)
    with connect() as app:
        run = settling.resolve(
            app, run_id, happened=answer, result=value, write_id=write, by=operator()
        )
        print_brief(app, run, as_json)
        if not as_json and answer is None:
            *_, given = (e for e in events.of_run(app.db, run.id) if e.kind == "resolved")
            output.note(f"{given.note}. Steps that are done are not redone.")
    if not as_json and happened and result is None:
        output.note(f"If a later step needs its result: matins resolve {run.id[:8]} --result JSON")
    elif not as_json and result is not None and run.finished_at and run.verdict not in SUCCESSES:
        output.note(f"To go on from where it stopped: matins retry {run.id[:8]}")


def _dry_run(
    job: str, input: Any, key: str | None, slot: str | None, as_json: bool, **options: bool
) -> int:
    from matins_cli.stack import unwind_on_signals
    from matins_worker.replay import commands, dry_run_tools, runner

    with connect() as app, unwind_on_signals():
        file = runner.job_on_disk(app.settings, job)
        moment = None if slot is None else time_argument("--slot", slot, file.job.zone)
        report = commands.dry_run(app, file, input, key, moment, **options)
    (output.print_json if as_json else print_dry_run)(report)
    if report["verdict"] == "blocked" and report["reason"] != dry_run_tools.SIMULATED:
        return 3
    return 0 if report["verdict"] else 1


def _warn_if_unapplied(app: "AppContext", job: str) -> None:
    from matins.db.registry import jobs
    from matins.definitions.job_files import differs_on_disk

    if (stored := jobs.latest(app.db, job)).instance_of:
        stored = jobs.latest(app.db, stored.instance_of)
    if stored.from_file and differs_on_disk(app.settings, stored.name, stored.source):
        output.warn(f"this is version {stored.version}, and the file differs. See `matins check`.")


def print_brief(app: "AppContext", run: "Run", as_json: bool) -> None:
    from matins.operations.listings import brief

    (output.print_json if as_json else print_run)(brief(app, run))
