from functools import partial

from matins.db.execution.steps import NewStep
from matins.item_ids import MOST_ITEMS
from matins.outcome import Outcome
from matins_worker.workflow.context import StepContext, refuse


def perform(ctx: StepContext) -> Outcome:
    """Its output is the items that the job has not handled."""
    done = ctx.journal.step(position := ctx.position(1), partial(_pick, ctx, position))
    return Outcome.done(
        f"{len(done.result):,} of {done.arguments['items']:,} are new.", done.result
    )


def _pick(ctx: StepContext, position: str) -> NewStep:
    spec = ctx.step.only_new
    assert spec
    if not isinstance(items := ctx.compute("only_new.items", spec.items), list):
        refuse(f"`only_new` needs a list, and got {str(items)[:100]!r}.")
    if len(items) > MOST_ITEMS:
        refuse(f"`only_new` has {len(items):,} items, over the limit of {MOST_ITEMS:,}.")
    try:
        return ctx.tools.only_new(
            position, spec, items, ctx.for_items("only_new.id", spec.id, items)
        )
    except ValueError as error:
        refuse(f"In `only_new`, {error}.")
