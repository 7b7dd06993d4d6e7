from functools import partial

from matins.outcome import Outcome
from matins_worker.workflow.context import StepContext


def perform(ctx: StepContext) -> Outcome:
    """The same write as the built-in `notify` skill."""
    notice, position = ctx.step.notify, ctx.position(1)
    assert notice
    headline = ctx.render("notify.message", notice.message).strip()
    if not headline:
        return Outcome.done("There was nothing to say.")
    details = ctx.render("notify.details", notice.details) or None
    done = ctx.journal.step(
        position, partial(ctx.tools.notify, position, headline, details, notice.to)
    )
    return Outcome.done(headline, done.result, acted=done.is_fresh_write)
