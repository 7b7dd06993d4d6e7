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
    until: datetime | None

    def __str__(self) -> str:
        what = "Paused" if self.kind == "pause" else "Halted"
        end = f" until {self.until:%Y-%m-%d %H:%M:%S} UTC" if self.until else ""
        return f"{what} by {self.actor}{end}" + (f": {self.note}" if self.note else ".")


def on_for(sql: Sql, job: str) -> dict[Kind, Switch]:
    """Where both the job and the whole fleet have one, the job's."""
    found = sql.rows(
        Switch,
        """SELECT kind, job, actor, note, at, until FROM switches
           WHERE job IN (:job, '*') AND (until IS NULL OR until > now()) ORDER BY job <> '*'""",
        job=job,
    )
    return {switch.kind: switch for switch in found}


def all_on(sql: Sql) -> list[Switch]:
    return sql.rows(
        Switch, "SELECT kind, job, actor, note, at, until FROM switches ORDER BY job, kind"
    )


def count(sql: Sql, kind: Kind) -> int:
    """Of the jobs that have it on, and could otherwise run."""
    found: int = sql.value(
        """SELECT count(*) FROM switches JOIN jobs ON name = job
           WHERE kind = :kind AND removed_at IS NULL AND NOT has_instances""",
        kind=kind,
    )
    return found


def turn_on(
    sql: Sql, kind: Kind, job: str, actor: str, note: str | None, until: datetime | None = None
) -> bool:
    """False if it was on already, with the same end."""
    return bool(
        sql.value(
            """INSERT INTO switches (kind, job, actor, note, until)
               VALUES (:kind, :job, :actor, :note, :until)
               ON CONFLICT (kind, job) DO UPDATE
               SET actor = :actor, note = :note, until = :until, at = now()
               WHERE switches.until IS DISTINCT FROM excluded.until RETURNING true""",
            kind=kind,
            job=job,
            actor=actor,
            note=note,
            until=until,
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


def with_ended_pause(sql: Sql) -> list[str]:
    return sql.values("SELECT job FROM switches WHERE kind = 'pause' AND until <= now()")


def end_pause(sql: Sql, job: str) -> bool:
    """False if it has just been made longer, or was ended by hand."""
    return bool(
        sql.value(
            """DELETE FROM switches WHERE kind = 'pause' AND job = :job AND until <= now()
               RETURNING true""",
            job=job,
        )
    )


def inherit(sql: Sql, job: str, instances: list[str]) -> None:
    """A job that is halted or paused must not begin to run through a new instance."""
    sql.execute(
        """INSERT INTO switches (kind, job, actor, note, until)
           SELECT kind, name, actor, note, until
           FROM switches, unnest(CAST(:instances AS text[])) AS name
           WHERE job = :job ON CONFLICT DO NOTHING""",
        job=job,
        instances=instances,
    )
