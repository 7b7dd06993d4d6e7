"""The demo's story, and the evidence that decides its exit status."""

from collections import Counter
from datetime import datetime

from matins.db.execution import runs, steps
from matins.db.execution.runs import Run
from matins.db.system import outbox
from matins.definitions.config import model_from_environment
from matins.definitions.job_files import load_jobs
from matins.embedded.loopback import HttpRequest
from matins.operations.listings import show_run
from matins.operations.revisions.apply import apply_jobs
from matins_cli.demo.stage import LEASE_SECONDS, PERIOD, Stage, set_stage
from matins_cli.output import say, status, text
from matins_cli.stack import unwind_on_signals
from matins_cli.timeline import outcome, print_timeline

_QUIET_RUNS = 2


@unwind_on_signals()
def run_demo() -> bool:
    model = model_from_environment()
    if model:
        say(f"Model: {model.name}, a real one, from your environment.")
    else:
        say("Model: a scripted stand-in, not an LLM. It reacts to the real tool results by rule.")
        say("Set OPENAI_API_KEY or OPENAI_BASE_URL to use a real model. All the rest is real.")
    _heading("Starting Postgres, Redis, beat, two workers and a sample service")
    with set_stage(model) as stage:
        stage.wait_for("the fleet to start", lambda: _all_ready(stage))
        return _tell(stage)


def _tell(stage: Stage) -> bool:
    _heading(f"Beat fires the starter job every {PERIOD}. All services are healthy")
    apply_jobs(stage.app, load_jobs(stage.app.settings)[0], by="demo")
    first = _narrate(
        stage, stage.wait_for("the first run", lambda: next(iter(stage.ended()), None))
    )
    if first.verdict != "no-op":
        print_timeline(show_run(stage.app, first.id))
        return _check(False, "the first run should have found nothing to do")

    _heading("The payments service breaks")
    run, interrupted = _break_and_kill(stage)
    _heading(f"matins show {run.id[:8]}")
    _await_delivery(stage, run)
    print_timeline(show_run(stage.app, run.id))
    say()
    _print_messages(stage, run)

    if run.verdict == "acted":
        _heading("It is still broken, which is not news")
        last = run
        for _ in range(_QUIET_RUNS):
            last = _narrate(stage, _next_run(stage, last.created_at))
        _heading("The service recovers")
        stage.service.broken = False
        last = _next_run(stage, fixed_at := stage.app.db.now())
        # A run that was already under way may have been the first to see it.
        for each in stage.ended():
            if (
                each.finished_at
                and each.finished_at > fixed_at
                and each.created_at <= last.created_at
            ):
                _narrate(stage, each)

    _heading("The evidence")
    tickets, repeats = len(stage.service.tickets), _repeats(stage, run)
    verdicts = [message["verdict"] for message in stage.inbox.messages]
    passed = [
        _check(interrupted, "a worker was killed in the middle of the write"),
        _check(run.verdict == "acted", f"the run ended as {run.verdict or run.state}"),
        _check(tickets == 1, f"tickets counted by the service itself: {tickets}"),
        _check(not repeats, f"recorded steps that ran twice: {repeats}"),
    ]
    as_told = verdicts == ["acted", "no-op"]
    say(
        status("ok" if as_told else "warning"),
        f" messages, over {len(stage.ended())} runs: {len(verdicts)}",
    )
    return all(passed)


def _break_and_kill(stage: Stage) -> tuple[Run, bool]:
    """The first run to end after the fault, and whether its worker was killed."""
    interrupted: list[Run] = []

    def kill_the_caller(request: HttpRequest) -> None:
        run = stage.run_of(request.headers["x-trace-id"])
        if run.worker and not interrupted:
            interrupted.append(run)
            stage.nodes[run.worker].child.kill()
            say("The tracker has stored the agent's ticket, but has not yet answered.")
            say(text(f"SIGKILL {run.worker}", "bold red"), f". Its lease is {LEASE_SECONDS}s.")

    stage.service.on_ticket = kill_the_caller
    stage.service.broken = True
    run = _next_run(stage, stage.app.db.now())
    # A run that was already under way may have been the first to see the fault.
    return (runs.get(stage.app.db, interrupted[0].id), True) if interrupted else (run, False)


def _next_run(stage: Stage, after: datetime) -> Run:
    return stage.wait_for(
        "a run to end", lambda: next((r for r in stage.ended() if r.created_at > after), None)
    )


def _narrate(stage: Stage, run: Run) -> Run:
    say(outcome(vars(run)), " ", run.headline)
    _await_delivery(stage, run)
    _print_messages(stage, run)
    return run


def _await_delivery(stage: Stage, run: Run) -> None:
    stage.wait_for(
        "its messages",
        lambda: all(each.state == "sent" for each in outbox.of_run(stage.app.db, run.id)),
    )


def _print_messages(stage: Stage, run: Run) -> None:
    lines = [
        line
        for message in stage.inbox.messages
        if message["run"] == run.id
        for line in ("The channel gets:", *filter(None, message["text"].splitlines()))
    ]
    for line in lines or ["Nothing is sent."]:
        say(text(f"  | {line}", "cyan" if lines else "dim"))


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
    recorded = [step.position for step in steps.of_run(stage.app.db, run.id)]
    model_calls = sum(callers[position] > 1 for position in recorded)
    return model_calls + sum(count > 1 for count in list(stage.service.requests.values()))


def _all_ready(stage: Stage) -> bool:
    return all(
        any(line["event"] in ("worker ready", "beat ready") for line in node.log())
        for node in stage.nodes.values()
    )


def _heading(words: str) -> None:
    say()
    say(text(f"== {words}", "bold"))


def _check(holds: bool, claim: str) -> bool:
    say(status("ok" if holds else "failed"), " ", claim)
    return holds
