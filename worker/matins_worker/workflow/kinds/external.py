"""Starts something outside with a write, then waits for it with no worker."""

import itertools
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from matins.durations import format_duration
from matins.errors import MatinsError
from matins.runs.outcome import Outcome
from matins.store.execution.steps import NewStep
from matins.store.execution.writes import call_id
from matins.store.workflow import externals
from matins.workflow import callbacks
from matins.workflow.steps import External
from matins_worker.agent.prompt import shown
from matins_worker.attempt import Stop
from matins_worker.calls.dispatch import call_skill
from matins_worker.workflow.kinds.skill import call_to_success
from matins_worker.workflow.task import Task

_DEFAULT_TIMEOUT = timedelta(hours=1)
_DETAIL_CHARS = 4000


def perform(task: Task) -> Outcome:
    attempt, spec, scope = task.attempt, task.step.external, _scope(task)
    assert spec
    position = attempt.position(scope, "end")
    id, names = call_id(attempt.run.id, position), {}
    if spec.callback and position not in attempt.journal:
        # First, so that a callback which beats the write's own answer has somewhere to go.
        attempt.durably(
            lambda db: externals.expect(db, attempt.run, id, task.step.id, calls_back=True)
        )
    if spec.callback:
        base = attempt.settings.console_url
        names["callback"] = {"id": id} | ({"url": f"{base}{callbacks.PATH}/{id}"} if base else {})
    arguments = task.evaluate("external.with", spec.arguments, **names)
    start = call_to_success(task, scope, spec.skill, arguments)

    end = attempt.step(position, partial(_wait, task, spec, id, position, start.result))
    if end.status == "ok":
        return Outcome.done(f"{spec.skill} has ended.", end.result, acted=start.is_fresh_write)
    details = shown(end.result, _DETAIL_CHARS, indent=2)
    return replace(Outcome.blocked("external", str(end.error), details), output=end.result)


def _scope(task: Task) -> str:
    """After `matins retry`, work that failed is started anew. Work that was slow is waited for."""
    attempt = task.attempt
    for number in itertools.count():
        scope = f"{task.scope}@retry{number}" if number else task.scope
        end = attempt.journal.get(attempt.position(scope, "end"))
        if not (end and end.status == "error" and end.round < attempt.run.round):
            break
    return scope


def _wait(task: Task, spec: External, id: str, position: str, started: Any) -> NewStep:
    attempt, timeout = task.attempt, spec.timeout or task.step.timeout or _DEFAULT_TIMEOUT
    expect = partial(externals.expect, calls_back=not spec.poll, timeout=timeout)
    wait = attempt.durably(lambda db: expect(db, attempt.run, id, task.step.id))
    ended, result, trouble = wait.received, wait.result, ""
    poll = spec.poll
    look = poll and {
        poll.skill: task.evaluate("external.poll.with", poll.arguments, started=started)
    }

    def ends(found: Any) -> bool:
        return not poll or task.holds(
            "external.poll.until", poll.until, started=started, result=found
        )

    if attempt.stand_in:
        ended, result = True, attempt.stand_in.outside_result(attempt, position, look, ends)
    elif poll and look:  # Only the last look is recorded, so a long wait costs no journal.
        seen = _look(task, poll.skill, position, look[poll.skill])
        result, trouble = seen.result, f" The last look failed: {seen.error}" if seen.error else ""
        ended = not seen.error and ends(result)
    if ended:
        step = NewStep(kind="external", name=spec.skill, arguments=look, result=result)
        if not spec.succeeded or task.holds(
            "external.succeeded", spec.succeeded, started=started, result=result
        ):
            return step
        return replace(step, status="error", error=f"What {spec.skill} started has failed.")

    what = f"what {spec.skill} started"
    if (left := wait.left or timedelta()) <= timedelta():
        late = f"Gave up on {what} after {format_duration(timeout)}. It may still be running."
        raise Stop(Outcome.blocked("expired", late + trouble))
    attempt.durably(lambda db: task.note_wait(db, f"Waiting for {what}."))
    at_most = min(left, spec.poll.every) if spec.poll else left
    raise Stop(Outcome.waiting("external", f"Waiting for {what}.{trouble}", at_most))


def _look(task: Task, name: str, position: str, arguments: dict[str, Any]) -> NewStep:
    if (skill := task.skills[name]).kind != "read":
        raise MatinsError(f"{name} is called again and again, so it must be a read")
    return call_skill(task.attempt, position, skill, arguments)
