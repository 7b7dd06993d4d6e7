"""Each job's memory, which one run leaves for the next."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from matins.db.database import Sql
from matins.db.expressions import (
    NOW,
    as_json,
    columns_of,
)
from matins.db.tables import memories

UNEXPIRED = memories.c.expires_at.is_(None) | (memories.c.expires_at > NOW)


@dataclass(frozen=True)
class Stored:
    value: dict[str, Any]
    updated_at: datetime | None = None
    updated_by: str | None = None
    expires_at: datetime | None = None


def get(sql: Sql, job: str) -> Stored | None:
    query = sa.select(*columns_of(memories, Stored)).where(memories.c.job == job, UNEXPIRED)
    return sql.row(Stored, query)


def put(sql: Sql, job: str, value: dict[str, Any], by: str, lasts: timedelta | None) -> None:
    sql.execute(
        """INSERT INTO memories (job, value, updated_at, updated_by, expires_at)
           VALUES (:job, :value, now(), :by, now() + CAST(:lasts AS interval))
           ON CONFLICT (job) DO UPDATE SET value = excluded.value, updated_at = now(),
               updated_by = excluded.updated_by, expires_at = excluded.expires_at""",
        job=job,
        value=as_json(value),
        by=by,
        lasts=lasts,
    )
