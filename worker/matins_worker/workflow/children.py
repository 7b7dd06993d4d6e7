"""The work of a child run: one item of a `for_each`, or one of several parallel steps."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from matins.runs.outcome import Outcome
from matins.store.database import Database
from matins.store.execution import runs, spend
from matins.store.execution.runs import Run
from matins.store.workflow import items, stages
from matins.store.workflow.stages import Stage
from matins.workflow.steps import Step
from matins.workspace.catalogue import SkillSpec
from matins_worker.attempt import Attempt
from matins_worker.workflow.kinds import perform
from matins_worker.workflow.task import Task, skills_for


def perform_item(attempt: Attempt) -> Outcome:
    run = attempt.run
    item = attempt.durably(lambda db: items.of_child(db, run.id))
    attempt.root, stage, seen = attempt.durably(lambda db: _shared(db, run.root_id, item.stage_id))
    if run.round:  # Its counts went to its parent when it ended.
        attempt.spent = (
            attempt.spent[0],
            attempt.durably(lambda db: spend.tallies(db, run)).family.spent,
        )
    attempt.item = item.number
    step = attempt.own_step = attempt.version.job.graph.steps[stage.step]
    task = stage_task(attempt, step, stage, seen, skills_for(attempt, [step]))
    if step.for_each and stage.kind != "person":
        own = {"item": item.value, "index": item.number, "earlier": item.earlier}
        task = replace(task, names={**task.names, **own, "total": stage.total})
    return perform(task)


def stage_task(
    attempt: Attempt, step: Step, stage: Stage, seen: list[Stage], skills: Mapping[str, SkillSpec]
) -> Task:
    names = attempt.names | {"steps": outputs_of(seen), "feedback": stage.feedback}
    return Task(attempt, step, names, skills, stage)


def outputs_of(ended: list[Stage]) -> dict[str, Any]:
    return {stage.step: stage.output if stage.state == "done" else None for stage in ended}


@lru_cache(maxsize=16)
def _shared(db: Database, parent_id: str, stage_id: str) -> tuple[Run, Stage, list[Stage]]:
    """What items read of these never changes. It holds their list, so it is loaded once for all."""
    (stage,) = stages.get(db, [stage_id])
    return runs.get(db, parent_id), stage, stages.get(db, stage.sees or [])
