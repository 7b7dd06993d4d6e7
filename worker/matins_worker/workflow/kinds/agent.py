from dataclasses import replace

from matins.outcome import Outcome
from matins_worker.agent.loop import AgentLoop
from matins_worker.function.runner import FunctionRunner
from matins_worker.workflow.context import StepContext


def perform(ctx: StepContext) -> Outcome:
    """With no output of its own, its report is what later steps get."""
    agent = ctx.step.agent
    assert agent
    outcome = (FunctionRunner if agent.function else AgentLoop)(ctx, agent).run()
    if ctx.stage and outcome.succeeded and outcome.output is None and not agent.output_schema:
        return replace(outcome, output={"headline": outcome.headline, "details": outcome.details})
    return outcome
