"""What a run and its children came to, as a replay needs it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from matins.db.database import Sql
from matins.db.execution import steps
from matins.db.execution.runs import Run
from matins.db.execution.steps import Step
from matins.db.execution.writes import call_id
from matins.db.workflow import items, questions, stages
from matins.db.workflow.questions import Question
from matins.runs import callbacks

_ITS_CALLBACK = "(its-callback)"
_CONSOLE = re.compile(
    rf"https?://(?:(?!://)[^\s?=&])*(?={callbacks.PATH}/{re.escape(_ITS_CALLBACK)})"
)


class Place(NamedTuple):
    """Where in a workflow a call was made. It is the same in a run and in its replay."""

    scope: str
    item: int

    @classmethod
    def of(cls, position: str, item: int) -> "Place":
        return cls(re.sub(r"^round\d+:|@retry\d+", "", position.partition("/")[0]), item)


@dataclass(frozen=True)
class Record:
    """Since the run last started afresh."""

    run: Run
    steps: list[Step]
    calls: list[tuple[Place, Step]]  # Those that led to its ending, oldest first.
    questions: list[Question]
    expired: set[Place]
    outputs: dict[str, Any]  # By step.

    @property
    def writes(self) -> list[Step]:
        return [step for _, step in self.calls if step.is_fresh_write]


def record_of(sql: Sql, run: Run) -> Record:
    own = {s.id: s for s in stages.of_run(sql, run.id) if s.first_retry == run.first_retry}
    children = {child.id: child for child in items.listed(sql, list(own)) if child.id}
    journals = {id: steps.of_run(sql, id) for id in children}
    journals[run.id] = list(_since_fresh_start(steps.of_run(sql, run.id), run.first_retry))
    calls = [
        (Place.of(step.position, children[id].number if id in children else 0), step)
        for id, journal in journals.items()
        for step in _last_tries(id, journal)
    ]
    # `matins retry` can put a question again, and the last answer is the one that counted.
    asked = {
        (q.run_id, q.position): q
        for q in questions.of_run(sql, run.id)
        if q.run_id in children or (q.run_id == run.id and q.retry >= run.first_retry)
    }
    expired = {Place(s.scope, 0) for s in own.values() if s.reason == "expired" and not s.total}
    expired |= {
        Place(own[c.stage_id].scope, c.number) for c in children.values() if c.reason == "expired"
    }
    return Record(
        run,
        sorted((s for journal in journals.values() for s in journal), key=lambda s: s.finished_at),
        sorted(calls, key=lambda call: call[1].finished_at),
        list(asked.values()),
        expired,
        {s.step: s.output for s in own.values() if s.state == "done" and not s.superseded},
    )


def without_callback(value: Any, run_id: str, position: str) -> Any:
    """A step's arguments with its callback's address left out, since each run has its own."""
    if isinstance(value, dict):
        return {key: without_callback(item, run_id, position) for key, item in value.items()}
    if isinstance(value, list):
        return [without_callback(item, run_id, position) for item in value]
    if not isinstance(value, str):
        return value
    id = call_id(run_id, f"{position.partition('/')[0]}/end")
    return _CONSOLE.sub("", value.replace(id, _ITS_CALLBACK))


def _since_fresh_start(journal: list[Step], first_retry: int) -> Iterator[Step]:
    """A keyed write from before it is still the run's own, and no duplicate."""
    made = {
        (s.name, s.key) for s in journal if s.retry < first_retry and s.is_fresh_write and s.key
    }
    for step in (step for step in journal if step.retry >= first_retry):
        own = step.status == "duplicate" and (step.name, step.key) in made
        made -= {(step.name, step.key)}
        yield replace(step, status="ok") if own else step


def _last_tries(run_id: str, journal: list[Step]) -> list[Step]:
    """An agent saw each of its calls. Of any other step's tries, only the last one mattered."""
    kept: dict[object, Step] = {}
    for step in (step for step in journal if step.kind != "model"):
        by_agent = "." in step.position
        which = step.position if by_agent else (Place.of(step.position, 0), step.kind == "external")
        kept[which] = replace(
            step, arguments=without_callback(step.arguments, run_id, step.position)
        )
    return list(kept.values())
