"""A dry run's Tools. Reads are live, and people are taken to say yes."""

import uuid
from dataclasses import dataclass, field, replace
from typing import NoReturn

from matins.db.database import Database
from matins.db.execution import writes
from matins.db.execution.steps import NewStep
from matins.db.workflow.questions import NewQuestion, Question
from matins.db.workflow.stages import Stage
from matins.definitions.catalogue import SkillSpec
from matins_worker.model.gateway import Gateway
from matins_worker.replay.simulated_tools import SimulatedTools, Simulation, stop
from matins_worker.tools.calling import SkillCaller, sequence_of_read
from matins_worker.tools.interface import OutsideWork

SIMULATED = "simulated"


@dataclass
class DryRun(Simulation):
    real: Database
    asked: list[NewQuestion] = field(default_factory=list)

    def tools(self, skills: SkillCaller, models: Gateway) -> "DryRunTools":
        return DryRunTools(self, replace(skills, handled_in=self.real), models)


class DryRunTools(SimulatedTools):
    def __init__(self, dry_run: DryRun, skills: SkillCaller, models: Gateway) -> None:
        super().__init__(dry_run, skills, models)
        self._dry_run = dry_run

    def sequence_of(self, position: str, skill: SkillSpec) -> str | None:
        return None if skill.kind == "write" else sequence_of_read(position, skill)

    def outside_result(self, position: str, work: OutsideWork, stage: Stage | None) -> NoReturn:
        stop(SIMULATED, "A dry run ends here: what this step waits for was never started.")

    def ask_person(self, position: str, question: NewQuestion, stage: Stage | None) -> Question:
        if question not in self._dry_run.asked:
            self._dry_run.asked.append(question)
        if question.wants is not None:
            stop(SIMULATED, f"A dry run ends here, where a person would answer: {question.message}")
        run = self._claim.run
        return Question(
            **vars(question),
            comment=None,
            output=None,
            decided_at=None,
            id=str(uuid.uuid4()),
            run_id=run.id,
            root_id=run.root_id,
            position=position,
            retry=run.retry,
            state="approved",
            asked_at=run.created_at,
            noticed_at=run.created_at,
            decided_by="the dry run",
        )

    def _read(self, position: str, skill: SkillSpec, step: NewStep) -> NewStep:
        if skill.file is None:
            return replace(step, result={"runs": [], "note": "Earlier runs were not searched."})
        return self._skills.read(position, skill, step.arguments)

    def _write(self, position: str, step: NewStep) -> NewStep:
        real, job = self._dry_run.real, self._claim.run.job
        if step.key and (holder := writes.holding_key(real, job, step.name, step.key)):
            return replace(step, status="duplicate", result=holder.result)
        return step
