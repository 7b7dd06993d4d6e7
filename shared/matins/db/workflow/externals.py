"""Work that a step has started outside: how long it may take, and what was called back."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import INTERVAL
from sqlalchemy.dialects.postgresql import insert as upsert

from matins.db.database import Sql, Transaction
from matins.db.execution.runs import Run
from matins.db.expressions import (
    CLOCK,
    NOW,
    as_json,
    columns_of,
)
from matins.db.tables import externals, runs


@dataclass(frozen=True)
class Wait:
    id: str
    run_id: str
    step: str
    calls_back: bool
    received: bool
    result: Any
    left: timedelta | None


_COLUMNS = [
    *columns_of(externals, Wait),
    externals.c.received_at.is_not(None).label("received"),
    (externals.c.deadline - CLOCK).label("left"),
]


def expect(
    sql: Sql, run: Run, id: str, step: str, *, calls_back: bool, timeout: timedelta | None = None
) -> Wait:
    """The first `timeout` starts the clock, and `matins retry` starts it again."""
    deadline = NOW + sa.literal(timeout, INTERVAL)
    new = upsert(externals).values(
        id=id, run_id=run.id, step=step, calls_back=calls_back, retry=run.retry, deadline=deadline
    )
    running = sa.case((externals.c.retry == run.retry, externals.c.deadline))
    again = {"retry": run.retry, "deadline": sa.func.coalesce(running, new.excluded.deadline)}
    statement = new.on_conflict_do_update(index_elements=[externals.c.id], set_=again)
    return sql.one(Wait, statement.returning(*_COLUMNS))


def get(sql: Sql, id: str) -> Wait | None:
    return sql.row(Wait, sa.select(*_COLUMNS).where(externals.c.id == id))


def awaited(sql: Sql, root_id: str) -> list[Wait]:
    """The callbacks that this run and its live children have yet to get."""
    related = (runs.c.id == root_id) | (runs.c.parent_id == root_id)
    live = sa.select(runs.c.id).where(related, runs.c.finished_at.is_(None))
    query = sa.select(*_COLUMNS).where(
        externals.c.calls_back, externals.c.received_at.is_(None), externals.c.run_id.in_(live)
    )
    return sql.rows(Wait, query.order_by(externals.c.deadline))


def receive(tx: Transaction, id: str, result: Any) -> bool:
    """False for any but the first."""
    return bool(
        tx.value(
            """UPDATE externals SET result = :result, received_at = now()
               WHERE id = :id AND received_at IS NULL RETURNING true""",
            id=id,
            result=as_json(result),
        )
    )
