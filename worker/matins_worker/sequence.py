"""A job's `steps`: skills called one after another, with no model."""

import itertools
from collections.abc import Mapping
from functools import partial
from typing import Any

from matins.runs.chaining import relay_step
from matins.runs.outcome import Outcome, Verdict
from matins.workspace.job import SkillStep
from matins.workspace.templates import evaluate
from matins_worker.attempt import Attempt, Stop
from matins_worker.calls.dispatch import call_skill
from matins_worker.skills.protocol import SkillSpec


def run_steps(attempt: Attempt, skills: Mapping[str, SkillSpec]) -> Outcome:
    for step in attempt.version.job.steps:
        attempt.outputs[step.id] = _run_step(attempt, step, skills[step.skill])
    wrote = [s.name for s in attempt.evidence if s.is_fresh_write]
    verdict: Verdict = "acted" if wrote else "no-op"
    headline = f"Called {', '.join(dict.fromkeys(wrote))}." if wrote else "Nothing needed changing."
    output = attempt.outputs[attempt.version.job.steps[-1].id]
    return Outcome(state="done", verdict=verdict, headline=headline, output=output)


def _run_step(attempt: Attempt, step: SkillStep, skill: SkillSpec) -> Any:
    """Each try has a position of its own, so that the failed ones stay on the record."""
    run = attempt.run
    arguments = evaluate(f"{step.id}.with", step.arguments, attempt.names)
    for number in itertools.count(1):
        position = attempt.position(step.id, number)
        done = attempt.step(position, partial(call_skill, attempt, position, skill, arguments))
        if done.status != "error":
            break
        if done.attempt == run.attempts:
            attempt.check_time()
            cause = f"the step {step.id} failed: {done.error}"
            outcome = Outcome.retry("skill_error", cause, attempt=run.attempts, of=run.max_attempts)
            if outcome.final:
                _relay(attempt, step, "failed", {"error": done.error})
            raise Stop(outcome)
    _relay(attempt, step, "acted" if done.is_fresh_write else "no-op", done.result)
    return done.result


def _relay(attempt: Attempt, step: SkillStep, verdict: str, output: Any) -> None:
    attempt.durably(lambda db: relay_step(db, attempt.run, step.id, verdict, output))
