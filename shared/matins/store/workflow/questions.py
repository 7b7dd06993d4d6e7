"""What runs have asked of people, and the answers."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal

from matins.store.database import Sql, Transaction, as_json
from matins.store.execution.runs import Run
from matins.workflow.steps import Asking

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
    round: int
    state: State
    asked_at: datetime
    noticed_at: datetime
    decided_by: str | None
    comment: str | None
    output: Any
    decided_at: datetime | None


_COLUMNS = ", ".join(field.name for field in fields(Question))


def _question(asking: dict[str, Any], **rest: Any) -> Question:
    return Question(asking=Asking.model_validate(asking), **rest)


def _select(sql: Sql, rest: str, **params: Any) -> list[Question]:
    return sql.rows(_question, f"SELECT {_COLUMNS} FROM questions WHERE {rest}", **params)


def get(sql: Sql, id: str) -> Question | None:
    return next(iter(_select(sql, "id = %(id)s", id=id)), None)


def latest(sql: Sql, run_id: str, position: str) -> Question | None:
    rest = "run_id = %(id)s AND position = %(position)s ORDER BY asked_at DESC LIMIT 1"
    return next(iter(_select(sql, rest, id=run_id, position=position)), None)


def of_run(sql: Sql, run_id: str) -> list[Question]:
    """Its own, and its children's."""
    return _select(sql, "%(id)s IN (run_id, root_id) ORDER BY asked_at, step", id=run_id)


def unanswered(sql: Sql, limit: int) -> list[Question]:
    return _select(sql, "state = 'open' ORDER BY asked_at LIMIT %(limit)s", limit=limit)


def due(sql: Sql, limit: int) -> list[Question]:
    return _select(
        sql, "state = 'open' AND due_at <= now() ORDER BY due_at LIMIT %(limit)s", limit=limit
    )


def add(tx: Transaction, run: Run, position: str, new: NewQuestion) -> Question:
    asking = new.asking.model_dump(mode="json", include=set(Asking.model_fields))
    (question,) = tx.rows(
        _question,
        f"""INSERT INTO questions (id, run_id, root_id, position, round, step, message, details,
                                   wants, asking)
            VALUES (%(id)s, %(run_id)s, %(root_id)s, %(position)s, %(round)s, %(step)s,
                    %(message)s, %(details)s, %(wants)s, %(asking)s)
            RETURNING {_COLUMNS}""",
        **vars(new) | {"wants": as_json(new.wants), "asking": as_json(asking)},
        id=str(uuid.uuid4()),
        run_id=run.id,
        root_id=run.root_id,
        position=position,
        round=run.round,
    )
    return question


def note_notice(tx: Transaction, id: str, at: datetime, due_at: datetime | None) -> None:
    tx.execute(
        "UPDATE questions SET noticed_at = %(at)s, due_at = %(due_at)s WHERE id = %(id)s",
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
        """UPDATE questions SET state = %(state)s, decided_by = %(by)s, comment = %(comment)s,
                                output = %(output)s, decided_at = now()
           WHERE id = %(id)s""",
        id=id,
        state=state,
        by=by,
        comment=comment,
        output=as_json(output),
    )


def withdraw(tx: Transaction, run_ids: Sequence[str]) -> None:
    tx.execute(
        """UPDATE questions SET state = 'withdrawn', decided_at = now()
           WHERE run_id = ANY(%(ids)s::uuid[]) AND state = 'open'""",
        ids=list(run_ids),
    )
