"""Where a run's steps stand, and what follows from that. Pure."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal

from matins.db.workflow.stages import Stage
from matins.definitions.graph import Graph
from matins.definitions.steps import StepSpec

Remedy = Literal["stop", "back", "person", "continue"]


class Board:
    def __init__(self, graph: Graph, stages: Iterable[Stage]) -> None:
        self._graph = graph
        self._all: dict[str, Stage] = {}
        self.current: dict[str, Stage] = {}  # By step.
        for stage in stages:
            self.note(stage)

    def note(self, stage: Stage) -> Stage:
        self._all[stage.id] = stage
        if not stage.superseded:
            self.current[stage.step] = stage
        elif stage.step in self.current and self.current[stage.step].id == stage.id:
            del self.current[stage.step]
        return stage

    @property
    def spread(self) -> list[Stage]:
        """The stages that are in the hands of child runs."""
        return [s for s in self.current.values() if s.state == "running" and s.total is not None]

    def ready(self) -> list[StepSpec]:
        """The steps to start, or to go on with, here."""
        return [step for id, step in self._graph.steps.items() if self._is_ready(id)]

    def to_take_up(self, retry: int) -> Stage | None:
        """What an earlier retry left unfinished, once all the steps before it have ended again."""
        for stage in self.current.values():
            unhandled = stage.state == "failed" and self.remedy(stage) != "continue"
            if stage.retry < retry and (unhandled or stage.state == "stopped"):
                before = (self.current.get(id) for id in self._graph.before(stage.step))
                if unhandled or all(each and each.has_ended for each in before):
                    return stage
        return None

    def failure(self) -> tuple[Stage, Remedy] | None:
        """The one to deal with first."""
        failed = (s for s in self.current.values() if s.state == "failed")
        pending = [(s, remedy) for s in failed if (remedy := self.remedy(s)) != "continue"]
        return min(pending, key=lambda each: each[1] != "stop", default=None)

    def remedy(self, failed: Stage) -> Remedy:
        rule = self._graph.steps[failed.step].on_fail
        if failed.fatal or failed.kind == "person":
            return "stop"
        # `matins retry` renews the allowance, unless the run has gone on: that work must stay done.
        by_retry = Counter(s.retry for s in self._iterations(failed.step) if s.sent_back)
        used = (
            max(by_retry.values(), default=0) if rule.then == "continue" else by_retry[failed.retry]
        )
        return "back" if rule.back_to and used < rule.times else rule.then

    def outdated(self) -> list[Stage]:
        """Those that are done, and read what a later retry has mended."""
        done = [stage for stage in self.current.values() if stage.state == "done"]
        retried = [stage for stage in done if stage.retry]
        return [
            stage
            for stage in done
            if any(s.retry > stage.retry and self._graph.reads(stage.step, s.step) for s in retried)
        ]

    def next_iteration(self, step: str) -> int:
        return len(self._iterations(step)) + 1

    def before(self, step: str) -> list[Stage]:
        return [self.current[id] for id in self._graph.before(step)]

    def feedback_for(self, step: str) -> dict[str, Any] | None:
        """The last failure that sent this step back."""
        for stage in reversed(self._all.values()):
            target = stage.sent_back and self._graph.steps[stage.step].on_fail.back_to
            if target and step in self._graph.onward_from(target):
                return as_feedback(stage)
        return None

    def _is_ready(self, id: str) -> bool:
        if stage := self.current.get(id):
            return stage.state == "running" and stage.total is None
        needed = (self.current.get(need) for need in self._graph.needs[id])
        return all(stage and stage.has_ended for stage in needed)

    def _iterations(self, step: str) -> list[Stage]:
        return [stage for stage in self._all.values() if stage.step == step]


def as_feedback(failed: Stage) -> dict[str, Any]:
    return {
        "step": failed.step,
        "reason": failed.reason,
        "headline": failed.summary,
        "details": failed.details,
        "output": failed.output,
    }
