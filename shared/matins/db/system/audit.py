"""Who did what, and when. It is never pruned."""

from dataclasses import dataclass
from datetime import datetime

from matins.db.database import Sql


@dataclass(frozen=True)
class Action:
    id: int
    at: datetime
    actor: str
    action: str
    job: str | None
    run_id: str | None
    note: str | None


def add(
    sql: Sql,
    actor: str,
    action: str,
    job: str | None,
    *,
    run_id: str | None = None,
    note: str | None = None,
) -> None:
    sql.execute(
        """INSERT INTO audit (actor, action, job, run_id, note)
           VALUES (:actor, :action, :job, :run_id, :note)""",
        actor=actor,
        action=action,
        job=job,
        run_id=run_id,
        note=note,
    )


def newest(sql: Sql, job: str | None, limit: int, before: int | None = None) -> list[Action]:
    return sql.rows(
        Action,
        """SELECT id, at, actor, action, job, run_id, note FROM audit
           WHERE (CAST(:job AS text) IS NULL OR job IN (:job, '*'))
           AND (CAST(:before AS numeric) IS NULL OR id < :before) ORDER BY id DESC LIMIT :limit""",
        job=job,
        limit=limit,
        before=before,
    )
