"""Calls that have no step: those that are taking a while, and a model's that failed."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from matins.db.database import Sql
from matins.db.execution.runs import Run
from matins.db.expressions import as_json


@dataclass(frozen=True, kw_only=True)
class NewCall:
    position: str
    kind: Literal["model", "read"]
    name: str
    arguments: Any
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class OpenCall(NewCall):
    started_at: datetime


def note(sql: Sql, run: Run, call: NewCall, age: timedelta) -> None:
    sql.execute(
        """INSERT INTO open_calls
           SELECT id, :position, :epoch, :kind, :name, :arguments, :error, clock_timestamp() - :age
           FROM runs WHERE id = :id
           ON CONFLICT (run_id, position) DO UPDATE
           SET (epoch, error, started_at) = (excluded.epoch, excluded.error, excluded.started_at)
           WHERE excluded.epoch > open_calls.epoch OR excluded.error IS NOT NULL""",
        **vars(call) | {"arguments": as_json(call.arguments)},
        id=run.id,
        epoch=run.epoch,
        age=age,
    )


def drop(sql: Sql, run_id: str, position: str) -> None:
    sql.execute(
        "DELETE FROM open_calls WHERE run_id = :id AND position = :position",
        id=run_id,
        position=position,
    )


def of_run(sql: Sql, run_id: str) -> list[OpenCall]:
    """One with no `error` is in flight."""
    return sql.rows(
        OpenCall,
        """SELECT position, kind, name, arguments, c.error, c.started_at
           FROM open_calls c JOIN runs r ON id = run_id
           WHERE id = :id AND (c.error IS NOT NULL OR c.epoch = r.epoch AND worker IS NOT NULL)
           AND position NOT IN (SELECT position FROM steps WHERE run_id = :id)
           ORDER BY c.started_at""",
        id=run_id,
    )
