"""What a rehearsal starts from, and what a run comes to. Both are only read from the database."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from matins.store.database import Sql
from matins.store.execution import runs, steps
from matins.store.execution.runs import Run
from matins.store.execution.steps import Step
from matins.store.register import memories
from matins.store.workflow import items, questions, stages
from matins.store.workflow.questions import Question


@dataclass(frozen=True)
class Record:
    """A run since it last started afresh, with its children."""

    run: Run
    journals: dict[str, list[Step]]  # By run.
    questions: list[Question]
    outputs: dict[str, Any]  # By step.

    @property
    def steps(self) -> list[Step]:
        found = (step for journal in self.journals.values() for step in journal)
        return sorted(found, key=lambda step: step.finished_at)

    @property
    def writes(self) -> list[Step]:
        return [step for step in self.steps if step.is_fresh_write]


@dataclass(frozen=True, kw_only=True)
class Case:
    input: Any
    now: datetime
    key: str | None
    slot: datetime | None
    memory: dict[str, Any] | None
    window_start: datetime | None
    event: dict[str, Any] | None = None
    past: Record | None = None


def record_of(sql: Sql, run: Run) -> Record:
    own = [stage for stage in stages.of_run(sql, run.id) if stage.first_round == run.first_round]
    children = [child.id for child in items.listed(sql, [stage.id for stage in own]) if child.id]
    journals = {id: steps.of_run(sql, id) for id in children}
    journals[run.id] = [step for step in steps.of_run(sql, run.id) if step.round >= run.first_round]
    asked = [question for question in questions.of_run(sql, run.id) if question.run_id in journals]
    outputs = {s.step: s.output for s in own if s.state == "done" and not s.superseded}
    return Record(run, journals, asked, outputs)


def past_case(sql: Sql, run: Run) -> Case:
    return Case(
        input=run.input,
        now=run.created_at,
        key=run.key,
        slot=run.slot,
        memory=run.memory,
        window_start=run.window_start,
        event=run.event,
        past=record_of(sql, run),
    )


def present_case(sql: Sql, job: str, input: Any, key: str | None, slot: datetime | None) -> Case:
    """As a run that was fired now would find things."""
    now, stored = sql.now(), memories.get(sql, job)
    return Case(
        input=input,
        now=now,
        key=key,
        slot=slot,
        memory=stored.value if stored else None,
        window_start=runs.covered_until(sql, job, slot or now),
    )
