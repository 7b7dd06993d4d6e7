"""Each job's hand-over from run to run."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from matins.store.database import Sql, as_json

UNEXPIRED = "(expires_at IS NULL OR expires_at > now())"


@dataclass(frozen=True)
class Stored:
    value: dict[str, Any]
    updated_at: datetime | None = None
    updated_by: str | None = None
    expires_at: datetime | None = None


def get(sql: Sql, job: str) -> Stored | None:
    return sql.row(
        Stored,
        f"""SELECT value, updated_at, updated_by, expires_at FROM memories
            WHERE job = %(job)s AND {UNEXPIRED}""",
        job=job,
    )


def put(sql: Sql, job: str, value: dict[str, Any], by: str, lasts: timedelta | None) -> None:
    sql.execute(
        """INSERT INTO memories (job, value, updated_at, updated_by, expires_at)
           VALUES (%(job)s, %(value)s, now(), %(by)s, now() + %(lasts)s::interval)
           ON CONFLICT (job) DO UPDATE SET value = excluded.value, updated_at = now(),
               updated_by = excluded.updated_by, expires_at = excluded.expires_at""",
        job=job,
        value=as_json(value),
        by=by,
        lasts=lasts,
    )
