"""One go at one step, or at one item of it, wherever that is executed."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from matins.runs.outcome import Outcome
from matins.store.database import Sql, Transaction
from matins.store.workflow import questions
from matins.store.workflow.questions import NewQuestion, Question
from matins.store.workflow.stages import Stage
from matins.workflow import approvals
from matins.workflow.steps import Step
from matins.workflow.write_back import write_back
from matins.workspace.catalogue import SkillSpec
from matins.workspace.templates import braced, evaluate, holds, render
from matins_worker.attempt import Attempt, Stop
from matins_worker.skills.host import HostError


@dataclass(frozen=True)
class Task:
    attempt: Attempt
    step: Step
    names: Mapping[str, Any]
    skills: Mapping[str, SkillSpec]
    stage: Stage | None = None  # The sole step of an `agent:` job has none.

    @property
    def scope(self) -> str:
        return self.stage.scope if self.stage else self.step.id

    @property
    def label(self) -> str:
        """As a person names it."""
        return f"{self.step.id}[{self.names['index']}]" if "index" in self.names else self.step.id

    def position(self, part: object) -> str:
        return self.attempt.position(self.scope, part)

    def field(self, name: str) -> str:
        return f"{self.step.id}.{name}" if self.stage else name

    def render(self, field: str, template: str | None) -> str:
        return render(self.field(field), template, self.names) if template else ""

    def evaluate(self, field: str, data: Any, **more: Any) -> Any:
        return evaluate(self.field(field), data, {**self.names, **more})

    def compute(self, field: str, expression: str, **more: Any) -> Any:
        return self.evaluate(field, braced(expression), **more)

    def holds(self, field: str, expression: str, **more: Any) -> bool:
        return holds(self.field(field), expression, {**self.names, **more})

    def put_question(self, position: str, new: NewQuestion) -> Question:
        """Returns once a person has approved or rejected it. Until then, it stops the run."""
        attempt, run = self.attempt, self.attempt.run

        def find_or_put(tx: Transaction) -> Question:
            found = questions.latest(tx, run.id, position)
            # `matins retry` puts again what was refused, or never answered.
            if found and (found.state in ("open", "approved") or found.round == run.round):
                return found
            attempt.checkpoint(tx)
            self.note_wait(tx, new.message)
            return approvals.put(tx, attempt.worker.fleet, run, position, new)

        stand_in = attempt.stand_in
        question = (
            stand_in.answer(attempt, position, new) if stand_in else attempt.atomically(find_or_put)
        )
        if question.state == "expired":
            raise Stop(Outcome.blocked("expired", f"Nobody answered in time: {question.message}"))
        if question.state not in ("approved", "rejected"):
            raise Stop(Outcome.waiting("approval", question.message))
        return question

    def note_wait(self, sql: Sql, what: str) -> None:
        if self.stage and "index" not in self.names:
            write_back(sql, self.attempt.version, self.attempt.root, self.stage, waiting_for=what)


def skills_for(attempt: Attempt, steps: Iterable[Step]) -> dict[str, SkillSpec]:
    """Raises HostError unless this worker has every one."""
    patterns, required = [], []
    for step in steps:
        patterns += step.skills
        required += step.agent.requires if step.agent else []
    if not (patterns or required):
        return {}
    patterns = list(dict.fromkeys(patterns))
    catalogue = attempt.worker.library.catalogue(patterns, attempt.allow(math.inf))
    for pattern in (*patterns, *required):
        if lack := catalogue.lacks(pattern):
            broken = "".join(f" ({problem})" for problem in catalogue.problems[:3])
            raise HostError(lack + broken)
    return catalogue.allowed(patterns)
