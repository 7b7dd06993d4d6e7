"""What runs have asked of people, and the answers."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from matins.db.database import Sql, Transaction
from matins.db.execution.runs import Run
from matins.db.expressions import (
    NOW,
    as_json,
    columns_of,
    const,
    param,
)
from matins.db.tables import questions
from matins.definitions.steps import Asking

State = Literal["open", "approved", "rejected", "expired", "withdrawn"]


@dataclass(frozen=True, kw_only=True)
class NewQuestion:
    step: str
    message: str
    details: str | None = None
    # Set if the answer gives the step its output: the `schema` it must fit, and any `options`.
    wants: dict[str, Any] | None = None
    asking: Asking


@dataclass(frozen=True, kw_only=True)
class Question(NewQuestion):
    id: str
    run_id: str
    root_id: str
    position: str
    retry: int
    state: State
    asked_at: datetime
    noticed_at: datetime
    decided_by: str | None
    comment: str | None
    output: Any
    decided_at: datetime | None


_COLUMNS = columns_of(questions, Question)
_QUESTIONS = sa.select(*_COLUMNS)
_OPEN = questions.c.state == const("open")


def _question(asking: dict[str, Any], **rest: Any) -> Question:
    return Question(asking=Asking.model_validate(asking), **rest)


def get(sql: Sql, id: str) -> Question | None:
    return sql.row(_question, _QUESTIONS.where(questions.c.id == id))


def latest(sql: Sql, run_id: str, position: str) -> Question | None:
    query = _QUESTIONS.where(questions.c.run_id == run_id, questions.c.position == position)
    return sql.row(_question, query.order_by(questions.c.asked_at.desc()).limit(1))


def of_run(sql: Sql, run_id: str) -> list[Question]:
    """Its own, and its children's."""
    query = _QUESTIONS.where((questions.c.run_id == run_id) | (questions.c.root_id == run_id))
    return sql.rows(_question, query.order_by(questions.c.asked_at, questions.c.step))


def unanswered(sql: Sql, limit: int) -> list[Question]:
    return sql.rows(_question, _QUESTIONS.where(_OPEN).order_by(questions.c.asked_at).limit(limit))


_DUE = _QUESTIONS.where(_OPEN, questions.c.due_at <= NOW).order_by(questions.c.due_at)
_DUE = _DUE.limit(param("most"))


def due(sql: Sql, limit: int) -> list[Question]:
    return sql.rows(_question, _DUE, most=limit)


def add(tx: Transaction, run: Run, position: str, new: NewQuestion) -> Question:
    asking = new.asking.model_dump(mode="json", include=set(Asking.model_fields))
    place = {"run_id": run.id, "root_id": run.root_id, "position": position, "retry": run.retry}
    row = vars(new) | place | {"id": str(uuid.uuid4()), "asking": asking}
    return tx.one(_question, sa.insert(questions).values(row).returning(*_COLUMNS))


def note_notice(tx: Transaction, id: str, at: datetime, due_at: datetime | None) -> None:
    tx.execute(
        "UPDATE questions SET noticed_at = :at, due_at = :due_at WHERE id = :id",
        id=id,
        at=at,
        due_at=due_at,
    )


def close(
    tx: Transaction,
    id: str,
    state: State,
    *,
    by: str | None = None,
    comment: str | None = None,
    output: Any = None,
) -> None:
    tx.execute(
        """UPDATE questions SET state = :state, decided_by = :by, comment = :comment,
                                output = :output, decided_at = now()
           WHERE id = :id""",
        id=id,
        state=state,
        by=by,
        comment=comment,
        output=as_json(output),
    )


def withdraw(tx: Transaction, run_ids: Sequence[str]) -> None:
    tx.execute(
        """UPDATE questions SET state = 'withdrawn', decided_at = now()
           WHERE run_id = ANY(CAST(:ids AS uuid[])) AND state = 'open'""",
        ids=list(run_ids),
    )
