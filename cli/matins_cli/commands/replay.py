"""Trying a change on recorded history, and choosing the runs to try it on."""

import re
from contextlib import closing
from typing import Annotated

import typer

from matins.errors import MatinsError
from matins_cli import output, progress
from matins_cli.arguments import EmbeddedFlag, Job, RunFunctionsFlag, RunId, connect, operator
from matins_cli.commands.runs import print_brief
from matins_cli.output import JsonFlag
from matins_cli.replays import print_replay


def replay(
    job: Job,
    last: Annotated[
        int, typer.Option(min=0, max=10_000, help="The newest runs. Pinned ones are always added.")
    ] = 20,
    model: Annotated[str | None, typer.Option(help="Use this model for every step.")] = None,
    budget: Annotated[int, typer.Option(min=1, help="Tokens, for the whole replay.")] = 2_000_000,
    tolerance: Annotated[
        str, typer.Option(metavar="N|N%", help="How many runs may change before it exits 1.")
    ] = "0",
    strict: Annotated[
        bool, typer.Option("--strict", help="Also count changed writes and output structure.")
    ] = False,
    concurrency: Annotated[int, typer.Option(min=1, max=64, help="Runs at once.")] = 4,
    embedded: EmbeddedFlag = False,
    run_functions: RunFunctionsFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run the job file on disk against past runs, and compare. Nothing real is touched."""
    from matins_cli.stack import unwind_on_signals
    from matins_worker.replay import commands
    from matins_worker.replay.compare import summary
    from matins_worker.replay.runner import job_on_disk, scratch_runner

    if not (allowed := re.fullmatch(r"([0-9]+)|([0-9]+(?:\.[0-9]+)?) ?%", tolerance.strip())):
        raise MatinsError(
            f"--tolerance: expected a count or a share, such as 2 or 5%, got {tolerance!r}"
        )
    with connect() as app, unwind_on_signals():
        file, past = job_on_disk(app.settings, job), commands.runs_to_replay(app, job, last)
        with scratch_runner(
            app.settings,
            file,
            model=model,
            budget=budget,
            embedded=embedded,
            run_functions=run_functions,
        ) as room:
            replays = commands.replay(app, room, past, concurrency, _say_why_it_lingers)
            with closing(replays):
                found = list(progress.counted(replays, "Replaying", len(past)))

    most = int(allowed[1]) if allowed[1] else int(len(found) * float(allowed[2]) / 100)
    report = summary(found, most, strict)
    (output.print_json if as_json else print_replay)(report)
    if not report["passed"]:
        raise typer.Exit(1)


def pin(run_id: RunId, as_json: JsonFlag = False) -> None:
    """Keep a run past the retention time, and put it in every replay of its job."""
    _set_pinned(run_id, True, as_json)


def unpin(run_id: RunId, as_json: JsonFlag = False) -> None:
    """Take a run out of its job's regression set."""
    _set_pinned(run_id, False, as_json)


def _say_why_it_lingers() -> None:
    output.warn("stopping once the model calls in flight have ended")


def _set_pinned(run_id: str, pinned: bool, as_json: bool) -> None:
    from matins.operations.repair import set_pinned

    with connect() as app:
        print_brief(app, set_pinned(app, run_id, pinned, by=operator()), as_json)
