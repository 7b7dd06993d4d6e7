"""What a step's model, or the person that it asks, is shown of the run."""

from typing import Any

from matins.workspace.templates import braced, names_used
from matins_worker.workflow.task import Task

_TITLES = {
    "input": "Input",
    "item": "Your item",
    "earlier": "Results of the items that yours needs",
    "feedback": "Why this is being done again",
}


def seen_by(task: Task, templates: object) -> dict[str, Any]:
    """Values by their titles. `templates` are those that the step writes its own text with."""
    step, names = task.step, task.names
    if step.sees is not None:
        return {part: task.compute("sees", part) for part in step.sees}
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
