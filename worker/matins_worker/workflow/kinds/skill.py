import itertools
from functools import partial
from typing import Any

from matins.runs.outcome import Outcome
from matins.store.execution.steps import Step
from matins_worker.attempt import Stop
from matins_worker.calls.dispatch import call_skill
from matins_worker.failures import try_again
from matins_worker.workflow.task import Task


def perform(task: Task) -> Outcome:
    name = str(task.step.skill)
    done = call_to_success(task, task.scope, name, task.evaluate("with", task.step.arguments))
    note = {"duplicate": ", which was done already", "unchanged": ", which changed nothing"}
    headline = f"Called {name}{note.get(done.status, '')}."
    return Outcome.done(headline, done.result, acted=done.is_fresh_write)


def call_to_success(task: Task, scope: str, name: str, arguments: dict[str, Any]) -> Step:
    """Each try has a position of its own, so that the failed ones stay on the record."""
    attempt, skill = task.attempt, task.skills[name]
    for number in itertools.count(1):
        position = attempt.position(scope, number)
        done = attempt.step(position, partial(call_skill, attempt, position, skill, arguments))
        if done.status != "error":
            break
        if done.attempt == attempt.run.attempts:
            attempt.check_time()
            cause = f"the step {task.step.id} failed: {done.error}"
            raise Stop(try_again(attempt, "skill_error", cause))
    return done
