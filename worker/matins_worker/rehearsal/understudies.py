"""Plays the world for one rehearsed run. No path from here leads to a write skill's body."""

import math
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

from matins.runs.outcome import Outcome
from matins.store.execution.steps import NewStep
from matins.store.workflow.questions import NewQuestion, Question
from matins.workspace.catalogue import SkillSpec
from matins_worker.attempt import Attempt, Stop
from matins_worker.calls.guards import as_repeat, as_unsendable, reserve_write
from matins_worker.model.replies import Message
from matins_worker.rehearsal.cases import Case
from matins_worker.skills.protocol import Reply

DIVERGED = "diverged"
SIMULATED = "simulated"


class Understudy:
    """What a replay and a dry run share: every write is simulated."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.prompts: list[list[Message]] = []
        self.asked: list[NewQuestion] = []
        self._written: dict[tuple[str, str], Any] = {}

    def call(
        self, attempt: Attempt, position: str, skill: SkillSpec, arguments: dict[str, Any]
    ) -> NewStep | None:
        if skill.file is None and skill.name != "recall":
            return None  # The other built-ins reach only the scratch schema.
        step = NewStep(kind=skill.kind, name=skill.name, arguments=arguments)
        if skill.kind != "write":
            return self._read(attempt, position, skill, step)
        if not (prepared := prepare(attempt, skill, arguments)).succeeded:
            return replace(step, status="error", error=prepared.message)
        step = replace(step, arguments=prepared.value["arguments"], key=prepared.value["key"])
        if refusal := as_unsendable(step):
            return refusal
        played = self._write(attempt, position, step)
        if repeat := as_repeat(attempt, position, step):
            return repeat
        if step.key and (step.name, step.key) in self._written:
            return replace(step, status="duplicate", result=self._written[step.name, step.key])
        step = played
        if step.status in ("ok", "unchanged"):
            attempt.atomically(lambda tx: reserve_write(tx, attempt, skill.name))
        if step.key and step.status != "error":
            self._written[step.name, step.key] = step.result
        return step

    def prompted(self, opening: list[Message]) -> None:
        if opening not in self.prompts:
            self.prompts.append(opening)

    def outside_result(
        self, attempt: Attempt, position: str, look: Any, ends: Callable[[Any], bool]
    ) -> Any:
        raise NotImplementedError

    def answer(self, attempt: Attempt, position: str, new: NewQuestion) -> Question:
        raise NotImplementedError

    def _read(
        self, attempt: Attempt, position: str, skill: SkillSpec, step: NewStep
    ) -> NewStep | None:
        raise NotImplementedError

    def _write(self, attempt: Attempt, position: str, step: NewStep) -> NewStep:
        raise NotImplementedError


class DryRun(Understudy):
    """Reads are live, and people are taken to say yes."""

    def __init__(self, case: Case, holder_of: Callable[[str, str], Any]) -> None:
        """`holder_of` gives the real write that has a skill's key, if one has."""
        super().__init__(case)
        self._holder_of = holder_of

    def outside_result(
        self, attempt: Attempt, position: str, look: Any, ends: Callable[[Any], bool]
    ) -> NoReturn:
        stop(SIMULATED, "A dry run ends here: what this step waits for was never started.")

    def answer(self, attempt: Attempt, position: str, new: NewQuestion) -> Question:
        self.asked += [new] * (new not in self.asked)
        if new.wants is not None:
            stop(SIMULATED, f"A dry run ends here, where a person would answer: {new.message}")
        run = attempt.run
        return Question(
            **vars(new),
            comment=None,
            output=None,
            decided_at=None,
            id=str(uuid.uuid4()),
            run_id=run.id,
            root_id=run.root_id,
            position=position,
            round=run.round,
            state="approved",
            asked_at=run.created_at,
            noticed_at=run.created_at,
            decided_by="the dry run",
        )

    def _read(
        self, attempt: Attempt, position: str, skill: SkillSpec, step: NewStep
    ) -> NewStep | None:
        if skill.file is None:
            return replace(step, result={"runs": [], "note": "Earlier runs were not searched."})
        return None

    def _write(self, attempt: Attempt, position: str, step: NewStep) -> NewStep:
        if step.key and (holder := self._holder_of(step.name, step.key)):
            return replace(step, status="duplicate", result=holder.result)
        return step


def prepare(attempt: Attempt, skill: SkillSpec, arguments: dict[str, Any]) -> Reply:
    with attempt.worker.library.host_for(skill, attempt.allow(math.inf)) as host:
        return host.prepare(skill, arguments, attempt.allow(skill.timeout))


def stop(reason: str, headline: str) -> NoReturn:
    raise Stop(replace(Outcome.blocked(reason, headline), fatal=True))
