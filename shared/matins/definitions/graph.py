"""Which steps wait for which, and what is wrong with a job's graph. Pure."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from graphlib import CycleError, TopologicalSorter
from operator import or_
from typing import Any

from matins.definitions.documents import Faults
from matins.definitions.fields import ITEM_NAMES
from matins.definitions.steps import StepSpec
from matins.definitions.template_outline import TemplateMistake
from matins.definitions.templates import braced, keys_used, names_used
from matins.definitions.yaml_tree import Location
from matins.errors import suggest

# The places in a step that hold a bare expression, and not text with {{ }} in it.
_EXPRESSIONS = (
    *("if", "rule", "sees", "for_each", "external.succeeded", "external.poll.until"),
    *("only_new.items", "only_new.id"),
)
# These are worked out before there is an item.
_BEFORE_ITEMS = ("if", "for_each.items")


class Graph:
    def __init__(self, steps: Sequence[StepSpec]) -> None:
        self.steps = {step.id: step for step in steps}
        self.needs = {
            step.id: [s.id for s in steps[index - 1 : index]] if step.needs is None else step.needs
            for index, step in enumerate(steps)
        }

    def before(self, id: str) -> list[str]:
        """Every step that is certain to have ended before this one starts, in the file's order."""
        return [each for each in self.steps if self.precedes(each, id)]

    def after(self, id: str) -> list[StepSpec]:
        """The steps that are further down the file."""
        return list(self.steps.values())[self._places[id] + 1 :]

    def what_skills_gave(self, outputs: Mapping[str, Any]) -> list[Any]:
        """Of these steps' outputs, those that no model or person wrote."""
        return [outputs[id] for id in outputs if self.steps[id].kind in ("skill", "external")]

    def onward_from(self, id: str) -> list[str]:
        return [each for each in self.steps if each == id or self.precedes(id, each)]

    def precedes(self, earlier: str, later: str) -> bool:
        ancestors = self._ancestors.get(later, -1)  # Behind a cycle, which is a fault of its own.
        return earlier in self.steps and bool(ancestors >> self._places[earlier] & 1)

    def reads(self, later: str, earlier: str) -> bool:
        """Whether what one step does can depend on the other's output."""
        if not self.precedes(earlier, later):
            return False
        step = self.steps[later]
        if step.kind in ("agent", "ask") and step.sees is None and not step.for_each:
            return True
        templates = templates_in(step.model_dump(mode="json", exclude_unset=True))
        return any(
            earlier in (keys_used(text, "steps") or {earlier})
            for _, text in templates
            if "steps" in names_used(text)
        )

    @cached_property
    def _places(self) -> dict[str, int]:
        return {id: place for place, id in enumerate(self.steps)}

    @cached_property
    def _ancestors(self) -> dict[str, int]:
        """A bit for each step: as sets, those of a long chain would take gigabytes."""
        found: dict[str, int] = {}
        order = TopologicalSorter(self.needs)
        with suppress(CycleError):
            order.prepare()
        while ready := order.get_ready():
            for id in ready:
                known = (need for need in self.needs.get(id, ()) if need in self.steps)
                found[id] = reduce(or_, (found[n] | 1 << self._places[n] for n in known), 0)
            order.done(*ready)
        return found


def graph_faults(steps: Sequence[StepSpec]) -> Faults:
    first: dict[str, int] = {}
    for index, step in enumerate(steps):
        if first.setdefault(step.id, index) != index:
            yield ("steps", index, "id"), f"two steps have the id {step.id!r}; rename one"
    if len(first) < len(steps):
        return
    graph = Graph(steps)
    try:
        TopologicalSorter(graph.needs).prepare()
    except CycleError as error:
        cycle = error.args[1]
        index = min(first[id] for id in cycle if graph.steps[id].needs)
        yield ("steps", index, "needs"), f"these steps wait for each other: {' -> '.join(cycle)}"
    for index, step in enumerate(steps):
        for at, message in _step_faults(step, graph):
            yield ("steps", index, *at), message


def _step_faults(step: StepSpec, graph: Graph) -> Faults:
    for index, need in enumerate(step.needs or ()):
        if need not in graph.steps:
            yield ("needs", index), unknown_step(need, graph)
    target = step.on_fail.back_to
    if target and target != step.id and not graph.precedes(target, step.id):
        too_late = f"`back_to` takes this step or one before it, and {target} is not"
        yield (
            ("on_fail", "back_to"),
            too_late if target in graph.steps else unknown_step(target, graph),
        )
    for at, template in templates_in(step.model_dump(mode="json", exclude_unset=True)):
        for other in sorted(keys_used(template, "steps")):
            if not graph.precedes(other, step.id):
                too_soon = f"{other} cannot have run yet when {step.id} does; add it to `needs`"
                yield at, too_soon if other in graph.steps else unknown_step(other, graph)
        has_item = (step.for_each and not _within(at, _BEFORE_ITEMS)) or at == ("only_new", "id")
        if not has_item:
            for name in sorted(names_used(template) & set(ITEM_NAMES)):
                yield at, f"there is no `{name}` here; only the body of a `for_each` step has one"


def unknown_step(id: str, graph: Graph) -> str:
    return f"there is no step {id!r}; {suggest(id, graph.steps)}"


def templates_in(data: Any, at: Location = ()) -> Iterator[tuple[Location, str]]:
    if isinstance(data, str):
        if _within(at, _EXPRESSIONS) and at[-1] != "on_error":
            yield at, braced(data)
        elif "{" in data and _is_template(data):
            yield at, data
    elif isinstance(data, dict | list) and at[-2:] not in (("ask", "schema"), ("agent", "schema")):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from templates_in(item, (*at, key))


def _within(at: Location, places: Sequence[str]) -> bool:
    path = ".".join(map(str, at)) + "."
    return any(path.startswith(f"{place}.") for place in places)


def _is_template(text: str) -> bool:
    """A field that holds a template has been checked already. Any other is just text."""
    try:
        return bool(names_used(text))
    except TemplateMistake:
        return False
