"""What is wrong with jobs. A job that is well costs these queries next to nothing."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from matins.db.database import Sql


@dataclass(frozen=True)
class Fault:
    job: str
    kind: Literal["overdue", "clock", "source"]
    source: str | None
    error: str | None
    since: datetime | None


def of_triggers(sql: Sql) -> list[Fault]:
    return sql.rows(
        Fault,
        """SELECT job, kind, source, error, since FROM (
               SELECT job, 'overdue' AS kind, NULL AS source, overdue_why AS error,
                      overdue_since AS since FROM standings WHERE overdue_since IS NOT NULL
               UNION ALL SELECT job, 'overdue', name, NULL, polled_at + patience
               FROM sources WHERE overdue
               UNION ALL SELECT job, 'clock', NULL, error, NULL
               FROM schedules WHERE error IS NOT NULL
               UNION ALL SELECT job, 'source', name, error, NULL
               FROM sources WHERE error IS NOT NULL) faults
           JOIN jobs ON name = job WHERE removed_at IS NULL ORDER BY job, kind DESC""",
    )


def ended_badly(sql: Sql, besides: list[str], limit: int) -> list[str]:
    """The jobs that have yet to recover from a failure or a block, in any scope."""
    return sql.values(
        """SELECT name FROM jobs WHERE removed_at IS NULL AND name <> ALL(:besides) AND name IN (
               SELECT job FROM standings WHERE trouble IS NOT NULL
               UNION SELECT job FROM scopes WHERE trouble IS NOT NULL)
           ORDER BY name LIMIT :limit""",
        besides=besides,
        limit=limit,
    )


def lanes_needed(sql: Sql) -> list[str]:
    """As the jobs give them, so some may be templates."""
    return sql.values(
        "SELECT DISTINCT lane FROM jobs WHERE removed_at IS NULL AND enabled AND NOT has_instances"
    )


def needs_a_beat(sql: Sql) -> bool:
    return bool(
        sql.value(
            """SELECT EXISTS (SELECT FROM schedules WHERE next_slot IS NOT NULL)
                   OR EXISTS (SELECT FROM sources)"""
        )
    )
