"""A worker that dies at a chosen step, leaving behind what SIGKILL would."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from matins.db.execution.leases import Claimed
from matins.db.execution.steps import NewStep, Step
from matins.definitions.catalogue import SkillSpec
from matins_worker.claim import Claim
from matins_worker.journal import Journal
from matins_worker.runtime import Runtime
from matins_worker.skills.host import Host
from matins_worker.skills.protocol import Reply
from matins_worker.tools.calling import SkillCaller
from matins_worker.tools.live import LiveTools
from matins_worker.worker import Worker


class Crash(BaseException):
    pass


class CrashPlan:
    """Each crash happens once. A step is named by its skill, its position, or `model`."""

    def __init__(self, after: str | None = None, during: str | None = None) -> None:
        self.pending = {when: name for when, name in (("after", after), ("during", during)) if name}

    def crash_if(self, when: str, *names: str) -> None:
        if self.pending.get(when) in names:
            self.pending.pop(when, None)
            raise Crash


class CrashingWorker(Worker):
    plan = CrashPlan()

    def assemble(self, run: Claimed, asked_at: float) -> Runtime:
        if not self.plan.pending:
            return super().assemble(run, asked_at)
        claim = Claim(self.app, run, asked_at, self.draining)
        journal = _CrashingJournal(claim, self.plan)
        models = self.models_for(claim, journal)
        skills = _CrashingCaller(claim, journal, self.library, self.breakers, self.plan)
        return Runtime(claim, journal, models, LiveTools(claim, journal, skills, models))


class _CrashingJournal(Journal):
    def __init__(self, claim: Claim, plan: CrashPlan) -> None:
        super().__init__(claim)
        self._plan = plan

    def step(self, position: str, perform: Callable[[], NewStep]) -> Step:
        if recorded := self.get(position):
            return recorded
        step = super().step(position, perform)
        self.flush()
        self._plan.crash_if("after", position, "model" if step.kind == "model" else step.name)
        return step


@dataclass(frozen=True)
class _CrashingCaller(SkillCaller):
    plan: CrashPlan

    def invoke(self, host: Host, skill: SkillSpec, *args: Any, **kwargs: Any) -> Reply:
        reply = super().invoke(host, skill, *args, **kwargs)
        self.plan.crash_if("during", skill.name)
        return reply
