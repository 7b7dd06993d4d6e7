"""The demo's story, and the evidence that decides its exit status."""

from collections import Counter

from matins.embedded.loopback import HttpRequest
from matins.runs.reports import show_run
from matins.store.execution import runs, steps
from matins.store.execution.runs import Run
from matins.workspace.apply import apply_jobs
from matins.workspace.config import model_from_environment
from matins.workspace.job_files import load_jobs
from matins_cli.demo.stage import LEASE_SECONDS, PERIOD, Stage, set_stage
from matins_cli.output import say, status, text
from matins_cli.stack import unwind_on_signals
from matins_cli.timeline import outcome, print_timeline

_JOB = "inspection"


def run_demo() -> bool:
    unwind_on_signals()
    model = model_from_environment()
    if model:
        say(f"Model: {model.name}, a real one, from your environment.")
    else:
        say("Model: a scripted stand-in, not an LLM. It reacts to the real tool results by rule.")
        say("Set OPENAI_API_KEY or OPENAI_BASE_URL to use a real model. All the rest is real.")
    _heading("Starting Postgres, Redis, beat, two workers and a sample service")
    with set_stage(model) as stage:
        stage.wait_for("the fleet to start", lambda: _all_ready(stage))
        return _all_is_well(stage) and _survive_a_crash(stage)


def _all_is_well(stage: Stage) -> bool:
    _heading(f"Beat fires the starter job every {PERIOD}. All services are healthy")
    apply_jobs(stage.fleet, load_jobs(stage.fleet.settings)[0])
    run = stage.wait_for("the first run", lambda: next(iter(_ended(stage)), None))
    if run.verdict != "no-op":
        print_timeline(show_run(stage.fleet, run.id))
        return _check(False, "the first run should have found nothing to do")
    say(outcome(vars(run)), " ", run.headline)
    return True


def _survive_a_crash(stage: Stage) -> bool:
    _heading("The payments service breaks")
    db = stage.fleet.db
    interrupted: list[Run] = []

    def kill_the_caller(request: HttpRequest) -> None:
        for run in runs.newest(db, _JOB, 100):
            if run.trace_id == request.headers["x-trace-id"] and run.worker and not interrupted:
                interrupted.append(run)
                stage.nodes[run.worker].child.kill()
                say("The tracker has stored the agent's ticket, but has not yet answered.")
                say(text(f"SIGKILL {run.worker}", "bold red"), f". Its lease is {LEASE_SECONDS}s.")

    stage.service.on_ticket = kill_the_caller
    stage.service.broken = True
    broke_at = db.now()

    def saw_the_fault(run: Run) -> bool:
        return run.created_at > broke_at or any(run.id == hit.id for hit in interrupted)

    run = stage.wait_for("a run to end", lambda: next(filter(saw_the_fault, _ended(stage)), None))
    _heading(f"matins show {run.id[:8]}")
    print_timeline(show_run(stage.fleet, run.id))
    _heading("The evidence")
    tickets = len(stage.service.tickets)
    repeats = _repeats(stage, run)
    return all(
        [
            _check(bool(interrupted), "a worker was killed in the middle of the write"),
            _check(run.verdict == "acted", f"the run ended as {run.verdict or run.state}"),
            _check(tickets == 1, f"tickets counted by the service itself: {tickets}"),
            _check(not repeats, f"recorded steps that ran twice: {repeats}"),
        ]
    )


def _repeats(stage: Stage, run: Run) -> int:
    """Counted from the service's requests and the workers' logs, which the journal cannot hide."""
    callers = Counter(
        position
        for node in stage.nodes.values()
        for position in {
            line["position"]
            for line in node.log()
            if line.get("run") == run.id and line["event"] == "calling model"
        }
    )
    recorded = [step.position for step in steps.of_run(stage.fleet.db, run.id)]
    model_calls = sum(callers[position] > 1 for position in recorded)
    return model_calls + sum(count > 1 for count in list(stage.service.requests.values()))


def _all_ready(stage: Stage) -> bool:
    return all(
        any(line["event"] in ("worker ready", "beat ready") for line in node.log())
        for node in stage.nodes.values()
    )


def _ended(stage: Stage) -> list[Run]:
    """Oldest first."""
    found = runs.newest(stage.fleet.db, _JOB, 1000)
    return [run for run in reversed(found) if run.state in ("done", "failed", "waiting")]


def _heading(words: str) -> None:
    say()
    say(text(f"== {words}", "bold"))


def _check(holds: bool, claim: str) -> bool:
    say(status("ok" if holds else "failed"), " ", claim)
    return holds
