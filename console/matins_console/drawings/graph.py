"""A job's steps and the arrows between them. The page lays them out, with dagre."""

from dataclasses import dataclass

from matins.definitions.graph import Graph
from matins.definitions.steps import StepSpec


@dataclass(frozen=True)
class Node:
    step: StepSpec
    needs: list[str]

    @property
    def caption(self) -> str:
        step = self.step
        marks: dict[str, object] = {"each": step.for_each, "if": step.condition, "vote": step.vote}
        marks["loops"] = step.on_fail.back_to == step.id
        what = step.skill or next(iter(step.models), "")
        parts = (step.kind, *(mark for mark, on in marks.items() if on), what)
        return " · ".join(part for part in parts if part not in ("", "default"))

    @property
    def loop(self) -> str | None:
        """The label of its arrow back."""
        times = self.step.on_fail.times
        return self.step.on_fail.back_to and f"if it fails, {times}× at most"  # noqa: RUF001


def draw(graph: Graph) -> list[Node]:
    return [Node(step, graph.needs[id]) for id, step in graph.steps.items()]
