"""`halt` and `pause`. A switch is on while it has a row."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from matins.db.database import Sql

Kind = Literal["halt", "pause"]
EVERY_JOB = "*"


@dataclass(frozen=True)
class Switch:
    kind: Kind
    job: str
    actor: str
    note: str | None
    at: datetime

    def __str__(self) -> str:
        what = "Paused" if self.kind == "pause" else "Halted"
        return f"{what} by {self.actor}" + (f": {self.note}" if self.note else ".")


def on_for(sql: Sql, job: str) -> dict[Kind, Switch]:
    found = sql.rows(
        Switch,
        "SELECT kind, job, actor, note, at FROM switches WHERE job IN (:job, '*')",
        job=job,
    )
    return {switch.kind: switch for switch in found}


def all_on(sql: Sql) -> list[Switch]:
    return sql.rows(Switch, "SELECT kind, job, actor, note, at FROM switches ORDER BY job, kind")


def turn_on(sql: Sql, kind: Kind, job: str, actor: str, note: str | None) -> bool:
    """False if it was on already."""
    return bool(
        sql.value(
            """INSERT INTO switches (kind, job, actor, note)
               VALUES (:kind, :job, :actor, :note)
               ON CONFLICT DO NOTHING RETURNING true""",
            kind=kind,
            job=job,
            actor=actor,
            note=note,
        )
    )


def turn_off(sql: Sql, kind: Kind, job: str) -> bool:
    """False if it was off already."""
    return bool(
        sql.value(
            "DELETE FROM switches WHERE kind = :kind AND job = :job RETURNING true",
            kind=kind,
            job=job,
        )
    )
