"""What a replay's Tools and a dry run's share. No path from here leads to a write skill's body."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from matins.db.execution.steps import NewStep
from matins.db.execution.writes import call_id
from matins.db.workflow.questions import NewQuestion, Question
from matins.db.workflow.stages import Stage
from matins.definitions.catalogue import SkillSpec
from matins.definitions.steps import OnlyNew, StepSpec
from matins.outcome import Outcome
from matins_worker.claim import Stop
from matins_worker.model.gateway import Gateway
from matins_worker.model.replies import Message
from matins_worker.replay.cases import Case
from matins_worker.skills.host import Host
from matins_worker.tools.builtins import Builtins
from matins_worker.tools.calling import SkillCaller
from matins_worker.tools.guards import check_write, reserve_write
from matins_worker.tools.interface import OutsideWork


@dataclass
class Simulation(ABC):
    """One simulated run, across all its claims and its children's."""

    case: Case
    prompts: list[list[Message]] = field(default_factory=list, init=False)
    written: dict[tuple[str, str], Any] = field(default_factory=dict, init=False)  # By skill, key.

    @abstractmethod
    def tools(self, skills: SkillCaller, models: Gateway) -> "SimulatedTools": ...


class SimulatedTools(ABC):
    def __init__(self, simulation: Simulation, skills: SkillCaller, models: Gateway) -> None:
        self._written = simulation.written
        self._skills, self._claim, self._journal = skills, skills.claim, skills.journal
        self._builtins = Builtins(skills.claim, skills.journal, models)

    def skills_of(self, steps: Iterable[StepSpec]) -> dict[str, SkillSpec]:
        return self._skills.skills_of(steps)

    def fault_in(self, skill: SkillSpec, arguments: dict[str, Any]) -> str | None:
        return self._skills.fault_in(skill, arguments)

    def call(self, position: str, skill: SkillSpec, arguments: dict[str, Any]) -> NewStep:
        if skill.file is None and skill.name != "recall":  # These reach only the scratch schema.
            return self._builtins.call(position, skill, arguments)
        assert skill.kind != "agent"
        step = NewStep(kind=skill.kind, name=skill.name, arguments=arguments)
        if skill.kind != "write":
            return self._read(position, skill, step)
        with self._skills.host_for(skill) as host:
            checked = check_write(self._claim, self._journal, host, position, skill, arguments)
        step, instead = checked.step, checked.instead
        if instead and instead.status == "error":
            return instead
        played = self._write(position, step)
        if instead:
            return instead
        if step.key and (step.name, step.key) in self._written:
            return replace(step, status="duplicate", result=self._written[step.name, step.key])
        if played.status in ("ok", "unchanged") or played.failed_partway:
            self._journal.commit_if_free(lambda tx: reserve_write(tx, self._claim, skill.name))
        if step.key and played.status != "error":
            self._written[step.name, step.key] = played.result
        return played

    def host_of(self, function: str) -> AbstractContextManager[Host]:
        return self._skills.host_of(function)

    def past_value(self, position: str, name: str) -> NewStep | None:
        return None

    def notify(
        self, position: str, headline: str, details: str | None, to: list[str] | None
    ) -> NewStep:
        return self._builtins.notify_step(position, headline, details, to)

    def only_new(
        self, position: str, spec: OnlyNew, items: Sequence[Any], ids: Sequence[Any]
    ) -> NewStep:
        return self._skills.new_items(call_id(self._claim.run.id, position)).step(spec, items, ids)

    def has_asked(self, position: str) -> bool:
        return False

    def expect_callback(self, position: str, step: str) -> None:
        """None will come."""
        return

    @abstractmethod
    def sequence_of(self, position: str, skill: SkillSpec) -> str | None: ...

    @abstractmethod
    def ask_person(self, position: str, question: NewQuestion, stage: Stage | None) -> Question: ...

    @abstractmethod
    def outside_result(self, position: str, work: OutsideWork, stage: Stage | None) -> Any: ...

    @abstractmethod
    def _read(self, position: str, skill: SkillSpec, step: NewStep) -> NewStep: ...

    @abstractmethod
    def _write(self, position: str, step: NewStep) -> NewStep: ...


def stop(reason: str, headline: str) -> NoReturn:
    raise Stop(replace(Outcome.blocked(reason, headline), fatal=True))
