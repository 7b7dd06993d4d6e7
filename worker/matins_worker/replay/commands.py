"""`matins replay` and `matins run --dry-run`. The real database is only ever read."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from matins.app_context import AppContext
from matins.db.execution import lookups
from matins.db.execution.runs import Run
from matins.db.registry import findings
from matins.db.registry.jobs import require_known
from matins.definitions.job_file import JobFile
from matins.errors import MatinsError, TemplateError
from matins.redaction import redact_data
from matins.runs.admission import check_firing
from matins.runs.firing import Firing
from matins_worker.replay.cases import past_case, present_case
from matins_worker.replay.compare import Comparison, compare
from matins_worker.replay.dry_run_tools import DryRun
from matins_worker.replay.recorded_tools import Replay
from matins_worker.replay.records import record_of
from matins_worker.replay.runner import Runner, scratch_runner


def runs_to_replay(app: AppContext, job: str, last: int) -> list[Run]:
    require_known(app.db, job)
    if not (found := lookups.replayable(app.db, job, last)):
        which = "run with a verdict" if last else "pinned run"
        raise MatinsError(f"{job} has no {which} to replay. Try it with `matins run --dry-run`.")
    return found


def replay(
    app: AppContext,
    runner: Runner,
    past: Sequence[Run],
    at_once: int,
    on_interrupt: Callable[[], None],
) -> Generator[Comparison, None, None]:
    def one(run: Run) -> Comparison:
        record = record_of(app.db, run)
        return compare(record, runner.simulate(Replay(past_case(run), record)))

    threads = ThreadPoolExecutor(at_once)
    try:
        yield from threads.map(one, past)
    except KeyboardInterrupt:
        on_interrupt()
        raise
    finally:
        runner.stop()
        threads.shutdown(cancel_futures=True)


def dry_run(
    app: AppContext,
    file: JobFile,
    input: Any,
    key: str | None,
    slot: datetime | None,
    *,
    embedded: bool,
    run_functions: bool = False,
) -> dict[str, Any]:
    check_firing(Firing(trigger="manual", input=input, key=key), app.settings)
    with scratch_runner(
        app.settings, file, model=None, budget=None, embedded=embedded, run_functions=run_functions
    ) as runner:
        case = present_case(app.db, file.name, redact_data(input), key, slot)
        with suppress(TemplateError):  # The run then has no findings to be told of.
            known = findings.as_claimed(app.db, file.name, *runner.lock_and_key(case))
            case = replace(case, open_findings=known)
        simulation = DryRun(case, app.db)
        record = runner.simulate(simulation)
    facts = ("job", "state", "verdict", "reason", "headline", "details", "output", "tokens", "cost")
    calls = [step for step in record.steps if step.kind != "model"]
    shown = ("kind", "name", "arguments", "key", "status", "result", "error")
    return {name: getattr(record.run, name) for name in facts} | {
        "prompts": redact_data(simulation.prompts),
        "calls": [{name: getattr(step, name) for name in shown} for step in calls],
        "writes": [{"skill": step.name, "arguments": step.arguments} for step in record.writes],
        "findings": record.run.findings,
        "questions": [{"step": q.step, "message": q.message} for q in simulation.asked],
    }
