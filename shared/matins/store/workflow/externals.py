"""Work that a step has started outside: how long it may take, and what was called back."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from matins.store.database import Sql, Transaction, as_json
from matins.store.execution.runs import Run


@dataclass(frozen=True)
class Wait:
    id: str
    run_id: str
    step: str
    calls_back: bool
    received: bool
    result: Any
    left: timedelta | None


_COLUMNS = """id, run_id, step, calls_back, received_at IS NOT NULL AS received, result,
    deadline - clock_timestamp() AS left"""


def expect(
    sql: Sql, run: Run, id: str, step: str, *, calls_back: bool, timeout: timedelta | None = None
) -> Wait:
    """The first `timeout` starts the clock, and `matins retry` starts it again."""
    (wait,) = sql.rows(
        Wait,
        f"""INSERT INTO externals (id, run_id, step, calls_back, round, deadline)
            VALUES (%(id)s, %(run_id)s, %(step)s, %(calls_back)s, %(round)s,
                    now() + %(timeout)s::interval)
            ON CONFLICT (id) DO UPDATE SET round = excluded.round, deadline = coalesce(
                CASE WHEN externals.round = excluded.round THEN externals.deadline END,
                excluded.deadline)
            RETURNING {_COLUMNS}""",
        id=id,
        run_id=run.id,
        step=step,
        calls_back=calls_back,
        round=run.round,
        timeout=timeout,
    )
    return wait


def get(sql: Sql, id: str) -> Wait | None:
    return sql.row(Wait, f"SELECT {_COLUMNS} FROM externals WHERE id = %(id)s", id=id)


def awaited(sql: Sql, root_id: str) -> list[Wait]:
    """The callbacks that this run and its live children have yet to get."""
    return sql.rows(
        Wait,
        f"""SELECT {_COLUMNS} FROM externals WHERE calls_back AND received_at IS NULL
            AND run_id IN (SELECT id FROM runs
                           WHERE %(id)s IN (id, parent_id) AND finished_at IS NULL)
            ORDER BY deadline""",
        id=root_id,
    )


def receive(tx: Transaction, id: str, result: Any) -> bool:
    """False for any but the first."""
    return bool(
        tx.value(
            """UPDATE externals SET result = %(result)s, received_at = now()
               WHERE id = %(id)s AND received_at IS NULL RETURNING true""",
            id=id,
            result=as_json(result),
        )
    )
