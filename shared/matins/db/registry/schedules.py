"""The next slot of each clock trigger."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from matins.db.database import Sql, Transaction
from matins.definitions.triggers import Schedule


@dataclass(frozen=True)
class Due:
    job: str
    version: int
    name: str
    next_slot: datetime
    now: datetime


def replace(tx: Transaction, of_jobs: Mapping[str, Sequence[Schedule]]) -> None:
    """A slot that is already due keeps its place, so none is lost to an edit."""
    # No beat may fire a slot between our look at the time and our update.
    tx.execute("SELECT FROM schedules WHERE job = ANY(:jobs) FOR UPDATE", jobs=list(of_jobs))
    now = tx.clock()
    # A file may have one clock twice.
    wanted = {(job, each.name): each for job, schedules in of_jobs.items() for each in schedules}
    tx.execute(
        """WITH wanted AS (
               SELECT * FROM unnest(
                   CAST(:job AS text[]), CAST(:name AS text[]), CAST(:first AS timestamptz[]),
                   CAST(:next AS timestamptz[]), CAST(:delay AS interval[]))
                   AS _ (job, name, first, next, delay)),
           gone AS (
               DELETE FROM schedules WHERE job = ANY(:jobs)
               AND (job, name) NOT IN (SELECT job, name FROM wanted))
           INSERT INTO schedules (job, name, next_slot, due_at)
           SELECT job, name, slot, slot + delay
           FROM wanted LEFT JOIN schedules old USING (job, name), LATERAL (
               SELECT CASE WHEN old.created_at IS NULL THEN first
                           WHEN old.next_slot <= :now THEN old.next_slot ELSE next END AS slot) kept
           ON CONFLICT (job, name) DO UPDATE
           SET next_slot = excluded.next_slot, due_at = excluded.due_at, error = NULL""",
        jobs=list(of_jobs),
        now=now,
        job=[job for job, _ in wanted],
        name=[name for _, name in wanted],
        first=[each.first_slot(now) for each in wanted.values()],
        next=[each.clock.next(now) for each in wanted.values()],
        delay=[each.offset for each in wanted.values()],
    )


def due(sql: Sql, limit: int) -> list[Due]:
    return sql.rows(
        Due,
        """SELECT s.job, j.version, s.name, s.next_slot, now() AS now
           FROM schedules s JOIN jobs j ON j.name = s.job
           WHERE s.due_at <= now() ORDER BY s.due_at LIMIT :limit""",
        limit=limit,
    )


def until_next(sql: Sql) -> timedelta | None:
    wait: timedelta | None = sql.value("SELECT min(due_at) - now() FROM schedules")
    return wait


def advance(tx: Transaction, seen: Due, next_slot: datetime | None, offset: timedelta) -> bool:
    """False if another beat has moved this schedule on, or is doing so now."""
    return bool(
        tx.value(
            """UPDATE schedules SET next_slot = :next_slot, due_at = :due_at, error = NULL
               WHERE (job, name) IN (
                   SELECT job, name FROM schedules
                   WHERE job = :job AND name = :name AND next_slot = :seen
                   FOR UPDATE SKIP LOCKED)
               RETURNING true""",
            job=seen.job,
            name=seen.name,
            seen=seen.next_slot,
            next_slot=next_slot,
            due_at=next_slot and next_slot + offset,
        )
    )


def set_aside(sql: Sql, seen: Due, error: str, wait: timedelta) -> None:
    """Leave the slot where it is, so that it is fired or counted once the cause is fixed."""
    sql.execute(
        """UPDATE schedules SET error = :error, due_at = now() + :wait
           WHERE job = :job AND name = :name AND next_slot = :seen""",
        job=seen.job,
        name=seen.name,
        seen=seen.next_slot,
        error=error,
        wait=wait,
    )
