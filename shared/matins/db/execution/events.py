"""What happened to a run between its steps: claims, hand-backs and what people did."""

from dataclasses import dataclass
from datetime import datetime

from matins.db.database import Sql


@dataclass(frozen=True)
class Event:
    at: datetime
    kind: str
    actor: str | None
    note: str | None


def add(sql: Sql, run_id: str, kind: str, actor: str | None, note: str | None = None) -> None:
    sql.execute(
        """INSERT INTO run_events (run_id, kind, actor, note)
           VALUES (:run_id, :kind, :actor, :note)""",
        run_id=run_id,
        kind=kind,
        actor=actor,
        note=note,
    )


def of_run(sql: Sql, run_id: str) -> list[Event]:
    return sql.rows(
        Event,
        "SELECT at, kind, actor, note FROM run_events WHERE run_id = :id ORDER BY id",
        id=run_id,
    )
