"""Which workers and beats are alive."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from matins.db.database import Sql
from matins.db.expressions import as_json


@dataclass(frozen=True)
class Process:
    name: str
    role: Literal["worker", "beat"]
    lanes: list[str]
    slots: dict[str, int] = field(default_factory=dict)


def renew(sql: Sql, process: Process, lasts: timedelta) -> None:
    sql.execute(
        """INSERT INTO processes (name, role, lanes, slots, alive_until)
           VALUES (:name, :role, :lanes, :slots, now() + :lasts)
           ON CONFLICT (name) DO UPDATE
           SET lanes = excluded.lanes, slots = excluded.slots,
               alive_until = excluded.alive_until""",
        lasts=lasts,
        **vars(process) | {"slots": as_json(process.slots)},
    )


def alive(sql: Sql) -> list[Process]:
    return sql.rows(
        Process,
        "SELECT name, role, lanes, slots FROM processes WHERE alive_until > now() ORDER BY name",
    )


def name_of(worker: str, pid: int) -> str:
    """Two workers may have one name."""
    return f"{worker} (pid {pid})"


def last_of(sql: Sql, worker: str) -> datetime | None:
    """It changes each time that a worker of this name renews."""
    query = "SELECT max(alive_until) FROM processes WHERE starts_with(name, :worker || ' (pid ')"
    until: datetime | None = sql.value(query, worker=worker)
    return until
