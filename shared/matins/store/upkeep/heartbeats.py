"""Which workers and beats are alive."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from matins.store.database import Sql


@dataclass(frozen=True)
class Process:
    name: str
    role: Literal["worker", "beat"]
    lanes: list[str]


def renew(sql: Sql, process: Process, lasts: timedelta) -> None:
    sql.execute(
        """INSERT INTO processes (name, role, lanes, alive_until)
           VALUES (%(name)s, %(role)s, %(lanes)s, now() + %(lasts)s)
           ON CONFLICT (name) DO UPDATE
           SET lanes = excluded.lanes, alive_until = excluded.alive_until""",
        lasts=lasts,
        **vars(process),
    )


def alive(sql: Sql) -> list[Process]:
    return sql.rows(
        Process, "SELECT name, role, lanes FROM processes WHERE alive_until > now() ORDER BY name"
    )
