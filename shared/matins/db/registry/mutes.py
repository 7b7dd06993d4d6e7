"""Until when a job's messages, or those about one of its findings, are held."""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from matins.db.database import Transaction
from matins.db.expressions import NOW
from matins.db.tables import findings, job_status


def lock(tx: Transaction, job: str) -> None:
    """Or a message could be held for a mute that is just being ended."""
    tx.serialize("mutes", job)


def set_until(tx: Transaction, job: str, finding: str | None, until: datetime | None) -> bool:
    """What was held is then looked at again. False if there was no mute to end."""
    lock(tx, job)
    table, which = (findings, {"id": finding}) if finding else (job_status, {"job": job})
    change = sa.update(table).filter_by(**which).values(muted_until=until).returning(table.c.job)
    changed = tx.value(change if until else change.where(table.c.muted_until > NOW))
    tx.execute(
        "UPDATE outbox SET due_at = now() WHERE state = 'held' AND held_by = 'mute' AND job = :job",
        job=job,
    )
    return bool(changed)


def among(tx: Transaction, jobs: list[str]) -> list[str]:
    """Those that are muted."""
    return tx.values(
        "SELECT job FROM standings WHERE job = ANY(:jobs) AND muted_until > now()", jobs=jobs
    )


def until(tx: Transaction, job: str, ids: Sequence[str] = ()) -> datetime | None:
    """For how long the job is muted, or else every one of these findings."""
    end: datetime | None = tx.value(
        """SELECT until FROM greatest(
               (SELECT muted_until FROM standings WHERE job = :job),
               (SELECT min(coalesce(muted_until, now())) FROM findings
                WHERE id = ANY(CAST(:ids AS uuid[])))) AS until
           WHERE until > now()""",
        job=job,
        ids=list(ids),
    )
    return end
