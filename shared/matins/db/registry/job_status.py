"""Each job's status: what people were last told of it, and when to look at it again."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, Literal

import sqlalchemy as sa

from matins.db.database import Sql, Transaction
from matins.db.execution.runs import Run
from matins.db.tables import job_status, runs


@dataclass(frozen=True)
class JobStatus:
    fingerprint: str | None = None
    trouble: Literal["failed", "blocked"] | None = None
    permanent_failures: int = 0


@dataclass(frozen=True)
class Watch:
    """What the dead-man check knows of one job."""

    job: str
    version: int
    now: datetime
    watched_from: datetime
    overdue_since: datetime | None
    overdue_on: Literal["clock", "queue"] | None
    overdue_why: str | None
    last_start: datetime | None
    last_slot: datetime | None
    schedules: dict[str, datetime]  # By name: when each was applied.
    switches: list[str]
    queued_since: datetime | None
    queued_lane: str | None


@dataclass(frozen=True)
class Review:
    job: str
    owner: str
    review_by: date | None
    days_left: int | None


def get(sql: Sql, job: str) -> JobStatus:
    select = "SELECT fingerprint, trouble, permanent_failures FROM standings WHERE job = :job"
    return sql.row(JobStatus, select, job=job) or JobStatus()


def lock(tx: Transaction, job: str) -> JobStatus:
    return tx.one(
        JobStatus,
        """INSERT INTO standings (job) VALUES (:job)
           ON CONFLICT (job) DO UPDATE SET job = excluded.job
           RETURNING fingerprint, trouble, permanent_failures""",
        job=job,
    )


def save(tx: Transaction, job: str, status: JobStatus) -> None:
    tx.execute(
        """UPDATE standings SET fingerprint = :fingerprint, trouble = :trouble,
                                permanent_failures = :permanent_failures
           WHERE job = :job""",
        job=job,
        **vars(status),
    )


def of_scope(sql: Sql, job: str, scope: str) -> JobStatus:
    """It needs no lock, since a scope's runs take turns."""
    select = "SELECT fingerprint, trouble FROM scopes WHERE job = :job AND scope = :scope"
    return sql.row(JobStatus, select, job=job, scope=scope) or JobStatus()


def save_scope(tx: Transaction, job: str, scope: str, status: JobStatus) -> None:
    tx.execute(
        """INSERT INTO scopes (job, scope, fingerprint, trouble)
           VALUES (:job, :scope, :fingerprint, :trouble)
           ON CONFLICT (job, scope) DO UPDATE
           SET fingerprint = excluded.fingerprint, trouble = excluded.trouble, last_seen = now()""",
        job=job,
        scope=scope,
        **vars(status),
    )


def note_skills(sql: Sql, run: Run, skills: dict[str, str], changes: Any) -> None:
    """For a run whose skills are not those of the job's run before it."""
    sql.execute(sa.update(job_status).filter_by(job=run.job).values(skills=skills))
    sql.execute(sa.update(runs).filter_by(id=run.id).values(skill_changes=changes))


def check_soon(sql: Sql, jobs: list[str]) -> None:
    sql.execute(
        """INSERT INTO standings (job) SELECT unnest(CAST(:jobs AS text[])) ORDER BY 1
           ON CONFLICT (job) DO UPDATE SET check_at = now()""",
        jobs=jobs,
    )


def watch_afresh(sql: Sql, job: str) -> None:
    """After a pause or a halt, the slots that went by are nobody's fault."""
    sql.execute(
        """UPDATE standings SET watched_from = now(), check_at = now(), permanent_failures = 0
           WHERE job = :job OR :job = '*'""",
        job=job,
    )


def note_repeat(sql: Sql, job: str) -> None:
    sql.execute("UPDATE standings SET repeated_at = now() WHERE job = :job", job=job)


def to_check(sql: Sql, queued_for: timedelta, limit: int) -> list[str]:
    """Jobs whose check is due, and jobs with a run that has long been ready for a worker."""
    return sql.values(
        """(SELECT job FROM standings WHERE check_at <= now() ORDER BY check_at LIMIT :limit)
           UNION
           (SELECT DISTINCT job FROM runs JOIN standings USING (job)
            WHERE state = 'queued' AND published_at IS NOT NULL AND overdue_since IS NULL
            AND ready_at < now() - :queued_for LIMIT :limit)""",
        queued_for=queued_for,
        limit=limit,
    )


def lock_watch(tx: Transaction, job: str) -> Watch | None:
    """None if another process has the row just now."""
    return tx.row(
        lambda names, applied, **rest: Watch(
            schedules=dict(zip(names, applied, strict=True)), **rest
        ),
        """SELECT s.job, j.version, now() AS now, s.watched_from, s.overdue_since,
                  s.overdue_on, s.overdue_why, clocks.*, queue.*,
                  greatest(s.repeated_at, last.began) AS last_start, last.slot AS last_slot,
                  ARRAY (SELECT kind FROM switches WHERE job IN (s.job, '*')) AS switches
           FROM standings s JOIN jobs j ON j.name = s.job,
           LATERAL (SELECT coalesce(array_agg(name), '{}') AS names,
                           coalesce(array_agg(created_at), '{}') AS applied
                    FROM schedules WHERE job = s.job AND next_slot IS NOT NULL) clocks
           LEFT JOIN LATERAL (
               SELECT coalesce(started_at, finished_at) AS began, slot FROM runs
               WHERE job = s.job AND slot IS NOT NULL AND state <> 'skipped'
               AND trigger <> 'backfill'
               AND (started_at IS NOT NULL OR reason IS DISTINCT FROM 'replaced')
               AND coalesce(started_at, finished_at) IS NOT NULL
               ORDER BY 1 DESC LIMIT 1) last ON true
           LEFT JOIN LATERAL (
               SELECT ready_at AS queued_since, lane AS queued_lane FROM runs
               WHERE job = s.job AND state = 'queued' AND has_turn
               ORDER BY ready_at LIMIT 1) queue ON true
           WHERE s.job = :job FOR UPDATE OF s SKIP LOCKED""",
        job=job,
    )


def save_watch(tx: Transaction, watch: Watch, check_at: datetime) -> None:
    tx.execute(
        """UPDATE standings SET check_at = :check_at, overdue_since = :overdue_since,
                                overdue_on = :overdue_on, overdue_why = :overdue_why
           WHERE job = :job""",
        check_at=check_at,
        **vars(watch),
    )


def needing_attention(
    sql: Sql, *, notice_days: int, lapse_days: int, owners: list[str] | None
) -> list[Review]:
    """Jobs whose review is near and unannounced, and running jobs that are lapsed or ownerless."""
    return sql.rows(
        Review,
        """SELECT job, owner, review_by, review_by - current_date AS days_left
           FROM jobs JOIN standings ON job = name
           WHERE removed_at IS NULL AND enabled AND NOT has_instances
           AND NOT EXISTS (SELECT FROM switches s WHERE s.job = name AND s.kind = 'pause')
           AND (review_by <= current_date + CAST(:notice AS int)
                    AND review_by IS DISTINCT FROM review_announced
                OR review_by <= current_date - CAST(:lapse AS int)
                OR lower(owner) <> ALL(CAST(:owners AS text[])))""",
        notice=notice_days,
        lapse=lapse_days,
        owners=owners and [owner.lower() for owner in owners],
    )


def mark_announced(tx: Transaction, entry: Review) -> bool:
    """False if someone else just has."""
    return bool(
        tx.value(
            """UPDATE standings SET review_announced = :date
               WHERE job = :job AND review_announced IS DISTINCT FROM :date RETURNING true""",
            job=entry.job,
            date=entry.review_by,
        )
    )
