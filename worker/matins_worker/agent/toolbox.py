"""An agent's skills, under its job's `requires`, `pin` and `approval`."""

import json
from collections.abc import Collection
from typing import Any

from matins.db.execution.steps import NewStep
from matins.db.workflow.questions import NewQuestion
from matins.definitions.catalogue import Catalogue, SkillSpec
from matins.definitions.steps import Agent
from matins_worker.agent.evidence import why_no_write
from matins_worker.skills.host import HostError
from matins_worker.workflow.context import StepContext

REJECTED = "A person refused this call, so it was not made."


class Toolbox:
    def __init__(self, ctx: StepContext, agent: Agent) -> None:
        self._ctx = ctx
        self._agent = agent
        self.skills = Catalogue(dict(ctx.skills)).allowed(agent.skills)
        self.gated = agent.approval.skills if agent.approval else []
        self.pins: dict[str, dict[str, Any]] = ctx.evaluate("agent.pin", agent.pin)

    def sequence_of(self, position: str, name: str) -> str | None:
        skill = self.skills.get(name)
        if skill is None or name in self.gated:
            return None
        return self._ctx.tools.sequence_of(position, skill)

    def has(self, position: str, name: str) -> bool:
        if name not in self.skills and position in self._ctx.journal.intents:
            raise HostError(f"the skill {name} is gone, and its write is not yet recorded")
        return name in self.skills

    def call(
        self,
        position: str,
        skill: SkillSpec,
        arguments: dict[str, Any],
        evidence: Collection[NewStep],
        beside: Collection[NewStep],
    ) -> NewStep | str:
        """The step, or why the call is refused. `beside` are calls whose results are yet unseen."""
        ctx, name = self._ctx, skill.name
        why = skill.kind == "write" and why_no_write(name, self._agent.requires, evidence, beside)
        if why and not self._under_way(position):
            return why
        arguments = arguments | self.pins.get(name, {})
        if (gate := self._agent.approval) and name in self.gated:
            if not self._under_way(position) and (fault := ctx.tools.fault_in(skill, arguments)):
                return fault
            question = NewQuestion(
                step=ctx.label,
                message=f"May {ctx.run.job} call {name}?",
                details=json.dumps(arguments, ensure_ascii=False, indent=2),
                asking=gate,
            )
            if (answer := ctx.ask_person(position, question)).state == "rejected":
                return REJECTED + (f" They said: {answer.comment}" if answer.comment else "")
        return ctx.tools.call(position, skill, arguments)

    def _under_way(self, position: str) -> bool:
        """A write that was begun, or put to a person, goes on whatever the rules say now."""
        begun = position in self._ctx.journal.intents
        return begun or bool(self.gated and self._ctx.tools.has_asked(position))
