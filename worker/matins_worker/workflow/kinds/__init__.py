"""Each kind of step is one function. It returns how the step ended, or raises Stop to wait."""

from collections.abc import Callable

from matins.outcome import Outcome
from matins_worker.workflow.context import StepContext
from matins_worker.workflow.kinds import (
    agent,
    ask,
    external,
    notify,
    only_new,
    people,
    rule,
    skill,
    vote,
)

_KINDS: dict[str, Callable[[StepContext], Outcome]] = {
    "agent": agent.perform,
    "approval": people.approve,
    "ask": ask.perform,
    "external": external.perform,
    "notify": notify.perform,
    "only_new": only_new.perform,
    "person": people.take_over,
    "rule": rule.perform,
    "skill": skill.perform,
    "vote": vote.perform,
}


def perform(ctx: StepContext) -> Outcome:
    kind = ctx.stage.kind if ctx.stage else ctx.step.kind
    return _KINDS["vote" if kind == "ask" and ctx.step.vote else kind](ctx)
