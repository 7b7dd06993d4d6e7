import itertools
from functools import partial
from typing import Any

from matins.db.execution.steps import Step
from matins.outcome import Outcome
from matins_worker.claim import Stop
from matins_worker.failures import SkillFailed
from matins_worker.workflow.context import StepContext


def perform(ctx: StepContext) -> Outcome:
    name = str(ctx.step.skill)
    done = call_to_success(ctx, ctx.scope, name, ctx.evaluate("with", ctx.step.arguments))
    ending = {"duplicate": "was done already", "unchanged": "changed nothing", "ok": "succeeded"}
    headline = f"{name} {ending[done.status]}."
    return Outcome.done(headline, done.result, acted=done.is_fresh_write)


def call_to_success(ctx: StepContext, scope: str, name: str, arguments: dict[str, Any]) -> Step:
    """Each try has a position of its own, so that the failed ones stay on the record."""
    skill = ctx.skills[name]
    for number in itertools.count(1):
        position = ctx.journal.position(scope, number)
        done = ctx.journal.step(position, partial(ctx.tools.call, position, skill, arguments))
        if done.status != "error":
            break
        if done.failed_partway and done.retry == ctx.run.retry:  # It would only be refused.
            raise Stop(
                Outcome.failed("skill_error", f"The step {ctx.step.id} failed: {done.error}")
            )
        if done.attempt == ctx.run.attempts:
            raise SkillFailed(f"the step {ctx.step.id} failed: {done.error}")
    return done
