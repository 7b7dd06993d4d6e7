from matins.outcome import Outcome
from matins_worker.workflow.context import StepContext


def perform(ctx: StepContext) -> Outcome:
    rule = " ".join(str(ctx.step.rule).split())
    if ctx.holds("rule", str(ctx.step.rule)):
        return Outcome.done("The rule holds.", True)
    why = ctx.render("message", ctx.step.message)
    return Outcome.blocked("rule", why or f"The rule does not hold: {rule}")
