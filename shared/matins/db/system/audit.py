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


def newest(sql: Sql, jobs: list[str] | None, limit: int, before: int | None = None) -> list[Action]:
    return sql.rows(
        Action,
        """SELECT id, at, actor, action, job, run_id, note FROM audit
           WHERE (CAST(:jobs AS text[]) IS NULL OR job = ANY(:jobs) OR job = '*'
                  OR action IN ('apply', 'edit', 'rollback')
                  AND job IN (SELECT instance_of FROM jobs WHERE name = ANY(:jobs)))
           AND (CAST(:before AS numeric) IS NULL OR id < :before) ORDER BY id DESC LIMIT :limit""",
        jobs=jobs,
        limit=limit,
        before=before,
    )
