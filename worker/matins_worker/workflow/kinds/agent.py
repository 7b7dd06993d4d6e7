from dataclasses import replace

from matins.outcome import Outcome
from matins_worker.agent.loop import AgentLoop
from matins_worker.workflow.context import StepContext


def perform(ctx: StepContext) -> Outcome:
    """With no schema, its report is what later steps get."""
    assert ctx.step.agent
    outcome = AgentLoop(ctx, ctx.step.agent).run()
    if ctx.stage and outcome.succeeded and not ctx.step.agent.output_schema:
        return replace(outcome, output={"headline": outcome.headline, "details": outcome.details})
    return outcome
