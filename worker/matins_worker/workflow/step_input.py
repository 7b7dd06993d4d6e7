"""What a step's model, or the person that it asks, is shown of the run."""

from typing import Any

from matins.definitions.templates import braced, names_used
from matins_worker.workflow.context import StepContext

_TITLES = {
    "input": "Input",
    "item": "Your item",
    "earlier": "Results of the items that yours needs",
    "feedback": "Why this is being done again",
}


def step_input(ctx: StepContext, templates: object) -> dict[str, Any]:
    """Values by their titles. `templates` are those that the step writes its own text with."""
    step, names = ctx.step, ctx.names
    if step.sees is not None:
        return {part: ctx.compute("sees", part) for part in step.sees}
    # A step that picks from a part has chosen what is seen of it, and what must not be.
    picked = names_used(templates)
    if step.for_each:  # Each item would be sent the whole list.
        picked |= {"steps", *names_used(braced(step.for_each.items))}
    seen = {"memory": names["memory"]} if names["memory"] and not step.approval else {}
    for name, title in _TITLES.items():
        if name not in picked and names.get(name) not in ({}, None):
            seen[title] = names[name]
    if "steps" not in picked:
        outputs = names["steps"].items()
        seen |= {f"Output of the step {id}": value for id, value in outputs if value is not None}
    return seen
