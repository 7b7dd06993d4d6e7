"""A job's steps in rows, each below all that it waits for."""

from dataclasses import dataclass
from graphlib import TopologicalSorter
from statistics import fmean

from matins.definitions.graph import Graph
from matins.definitions.steps import StepSpec

WIDTH, HEIGHT = 168, 44
_ACROSS, _DOWN = WIDTH + 14, HEIGHT + 20
# An edge that skips a row, or goes back, runs down the side.
_MARGIN, _TRACK = 4, 9


@dataclass(frozen=True)
class Node:
    step: StepSpec
    x: float
    y: float

    @property
    def caption(self) -> str:
        step = self.step
        marks = {"each": step.for_each, "if": step.condition, "vote": step.vote}
        what = step.skill or next(iter(step.models), "")
        parts = (step.kind, *(mark for mark, on in marks.items() if on), what)
        return " · ".join(part for part in parts if part not in ("", "default"))


@dataclass(frozen=True)
class Edge:
    path: str
    back: bool = False


@dataclass(frozen=True)
class Drawing:
    nodes: list[Node]
    edges: list[Edge]
    left: float
    width: float
    height: float
    node_size: tuple[int, int] = (WIDTH, HEIGHT)


def draw(graph: Graph) -> Drawing:
    nodes = _placed(graph)
    left, right = 0.0, max(node.x for node in nodes.values()) + WIDTH
    edges = []
    for id, node in nodes.items():
        for above in (nodes[need] for need in graph.needs[id]):
            if node.y - above.y == _DOWN:
                start, x, bend = above.x + WIDTH / 2, node.x + WIDTH / 2, node.y - 12
                edges.append(Edge(f"M{start} {above.y + HEIGHT}V{bend}H{x}V{node.y}"))
            else:
                left -= _TRACK
                start, end = above.x + WIDTH / 4, node.x + WIDTH / 4
                path = f"M{start} {above.y + HEIGHT}v4H{left}V{node.y - 16}H{end}V{node.y}"
                edges.append(Edge(path))
        if target := nodes.get(node.step.on_fail.back_to or ""):
            right += 2 * _TRACK
            out = f"M{node.x + WIDTH} {node.y + HEIGHT * 0.7}"
            path = f"{out}H{right}V{target.y + HEIGHT * 0.3}H{target.x + WIDTH}"
            edges.append(Edge(path, back=True))
    bottom = max(node.y for node in nodes.values()) + HEIGHT + _MARGIN
    return Drawing(list(nodes.values()), edges, left - _MARGIN, right - left + 2 * _MARGIN, bottom)


def _placed(graph: Graph) -> dict[str, Node]:
    depths: dict[str, int] = {}
    for id in TopologicalSorter(graph.needs).static_order():
        depths[id] = max((depths[need] + 1 for need in graph.needs[id]), default=0)
    rows: list[list[str]] = [[] for _ in range(max(depths.values()) + 1)]
    for id in graph.steps:
        rows[depths[id]].append(id)
    nodes: dict[str, Node] = {}
    for depth, row in enumerate(rows):
        # Under what it needs, so that fewer edges cross.
        row.sort(key=lambda id: fmean([nodes[need].x for need in graph.needs[id]] or [0]))
        indent = (max(map(len, rows)) - len(row)) / 2
        for column, id in enumerate(row):
            nodes[id] = Node(graph.steps[id], (indent + column) * _ACROSS, _MARGIN + depth * _DOWN)
    return nodes
