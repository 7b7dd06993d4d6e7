"""Tools. `LiveTools` reach the world, and a dry run and a replay each have their own."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Protocol

from matins.db.execution.steps import NewStep
from matins.db.workflow.questions import NewQuestion, Question
from matins.db.workflow.stages import Stage
from matins.definitions.catalogue import SkillSpec
from matins.definitions.steps import OnlyNew, StepSpec
from matins_worker.skills.host import Host


@dataclass(frozen=True)
class Poll:
    skill: SkillSpec
    arguments: dict[str, Any]
    every: timedelta
    has_ended: Callable[[Any], bool]  # Given the skill's result.


@dataclass(frozen=True)
class OutsideWork:
    step: str
    started_by: str
    timeout: timedelta
    poll: Poll | None  # Otherwise it calls back.

    @property
    def look(self) -> dict[str, Any] | None:
        """As the journal has it."""
        return {self.poll.skill.name: self.poll.arguments} if self.poll else None


class Tools(Protocol):
    """Any of these raises Stop where the run has to wait. A `stage` is then reported as waiting."""

    def skills_of(self, steps: Iterable[StepSpec]) -> dict[str, SkillSpec]:
        """Raises HostError unless this worker has every one."""

    def fault_in(self, skill: SkillSpec, arguments: dict[str, Any]) -> str | None:
        """Why the skill would refuse these arguments. It is not called."""

    def call(self, position: str, skill: SkillSpec, arguments: dict[str, Any]) -> NewStep:
        """Call a read, or make or settle a write."""

    def sequence_of(self, position: str, skill: SkillSpec) -> str | None:
        """Calls in different sequences may run side by side. None runs beside nothing."""

    def host_of(self, function: str) -> AbstractContextManager[Host]:
        """A new one, with that agent function loaded. Raises HostError."""

    def past_value(self, position: str, name: str) -> NewStep | None:
        """What `ctx.step` is to give in place of calling its function."""

    def notify(
        self, position: str, headline: str, details: str | None, to: list[str] | None
    ) -> NewStep:
        """The write of a `notify` step."""

    def only_new(
        self, position: str, spec: OnlyNew, items: Sequence[Any], ids: Sequence[Any]
    ) -> NewStep:
        """The read of an `only_new` step."""

    def ask_person(self, position: str, question: NewQuestion, stage: Stage | None) -> Question:
        """Put the question, unless it has been put, and say how it stands."""

    def has_asked(self, position: str) -> bool: ...

    def expect_callback(self, position: str, step: str) -> None: ...

    def outside_result(self, position: str, work: OutsideWork, stage: Stage | None) -> Any:
        """What the work ended with."""
