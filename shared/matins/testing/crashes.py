"""A worker that dies at a chosen step, leaving behind what SIGKILL would."""

from collections.abc import Callable
from typing import Any

from matins.store.execution.steps import NewStep, Step
from matins.workspace.catalogue import SkillSpec
from matins_worker.attempt import Attempt
from matins_worker.skills.host import Host
from matins_worker.skills.protocol import Reply


class Crash(BaseException):
    pass


class CrashPlan:
    """Each crash happens once. A step is named by its skill, its position, or `model`."""

    def __init__(self, after: str | None, during: str | None) -> None:
        self.pending = {when: name for when, name in (("after", after), ("during", during)) if name}

    def attempt_class(self) -> type[Attempt]:
        crash_if = self._crash_if

        class Crashing(Attempt):
            def step(self, position: str, perform: Callable[[], NewStep]) -> Step:
                fresh = position not in self.journal
                step = super().step(position, perform)
                if fresh:
                    crash_if("after", position, "model" if step.kind == "model" else step.name)
                return step

            def invoke(self, host: Host, skill: SkillSpec, *args: Any, **kwargs: Any) -> Reply:
                reply = super().invoke(host, skill, *args, **kwargs)
                crash_if("during", skill.name)
                return reply

        return Crashing

    def _crash_if(self, when: str, *names: str) -> None:
        if self.pending.get(when) in names:
            del self.pending[when]
            raise Crash
