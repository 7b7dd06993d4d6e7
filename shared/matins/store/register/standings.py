"""How each job stands: what people were last told of it, and when to look at it again."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Literal

from matins.store.database import Sql, Transaction, as_json


@dataclass(frozen=True)
class Standing:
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
    last_start: datetime | None
    last_slot: datetime | None
    schedules: dict[str, datetime]  # By name: when each was applied.
    switches: list[str]
    queued_since: datetime | None
    queued_lane: str | None


@dataclass(frozen=True)
class Entry:
    job: str
    owner: str
    review_by: date | None
    days_left: int | None


def get(sql: Sql, job: str) -> Standing:
    select = "SELECT fingerprint, trouble, permanent_failures FROM standings WHERE job = %(job)s"
    return sql.row(Standing, select, job=job) or Standing()


def lock(tx: Transaction, job: str) -> Standing:
    (standing,) = tx.rows(
        Standing,
        """INSERT INTO standings (job) VALUES (%(job)s)
           ON CONFLICT (job) DO UPDATE SET job = excluded.job
           RETURNING fingerprint, trouble, permanent_failures""",
        job=job,
    )
    return standing


def save(tx: Transaction, job: str, standing: Standing) -> None:
    tx.execute(
        """UPDATE standings SET fingerprint = %(fingerprint)s, trouble = %(trouble)s,
                                permanent_failures = %(permanent_failures)s
           WHERE job = %(job)s""",
        job=job,
        **vars(standing),
    )


def swap_skills(tx: Transaction, job: str, skills: dict[str, str]) -> dict[str, str] | None:
    """Note the skills that a run has, and return those of the run before it."""
    before: dict[str, str] | None = tx.value(
        "SELECT skills FROM standings WHERE job = %(job)s", job=job
    )
    if before != skills:
        tx.execute(
            "UPDATE standings SET skills = %(skills)s WHERE job = %(job)s",
            job=job,
            skills=as_json(skills),
        )
    return before


def check_soon(sql: Sql, job: str) -> None:
    sql.execute(
        """INSERT INTO standings (job) VALUES (%(job)s)
           ON CONFLICT (job) DO UPDATE SET check_at = now()""",
        job=job,
    )


def watch_afresh(sql: Sql, job: str) -> None:
    """After a pause or a halt, the slots that went by are nobody's fault."""
    sql.execute(
        """UPDATE standings SET watched_from = now(), check_at = now(), permanent_failures = 0
           WHERE %(job)s IN (job, '*')""",
        job=job,
    )


def note_repeat(sql: Sql, job: str) -> None:
    sql.execute("UPDATE standings SET repeated_at = now() WHERE job = %(job)s", job=job)


def to_check(sql: Sql, queued_for: timedelta, limit: int) -> list[str]:
    """Jobs whose check is due, and jobs with a run that has long been ready for a worker."""
    return sql.values(
        """(SELECT job FROM standings WHERE check_at <= now() ORDER BY check_at LIMIT %(limit)s)
           UNION
           (SELECT DISTINCT job FROM runs JOIN standings USING (job)
            WHERE state = 'queued' AND published_at IS NOT NULL AND overdue_since IS NULL
            AND ready_at < now() - %(queued_for)s LIMIT %(limit)s)""",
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
                  s.overdue_on, clocks.*, queue.*,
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
               AND coalesce(started_at, finished_at) IS NOT NULL
               ORDER BY 1 DESC LIMIT 1) last ON true
           LEFT JOIN LATERAL (
               SELECT ready_at AS queued_since, lane AS queued_lane FROM runs
               WHERE job = s.job AND state = 'queued' AND has_turn
               ORDER BY ready_at LIMIT 1) queue ON true
           WHERE s.job = %(job)s FOR UPDATE OF s SKIP LOCKED""",
        job=job,
    )


def save_watch(tx: Transaction, watch: Watch, check_at: datetime) -> None:
    tx.execute(
        """UPDATE standings SET check_at = %(check_at)s, overdue_since = %(overdue_since)s,
                                overdue_on = %(overdue_on)s
           WHERE job = %(job)s""",
        check_at=check_at,
        **vars(watch),
    )


def needing_attention(
    sql: Sql, *, notice_days: int, lapse_days: int, owners: list[str] | None
) -> list[Entry]:
    """Jobs whose review is near and unannounced, and running jobs that are lapsed or ownerless."""
    return sql.rows(
        Entry,
        """SELECT job, owner, review_by, review_by - current_date AS days_left
           FROM jobs JOIN standings ON job = name
           WHERE removed_at IS NULL
           AND NOT EXISTS (SELECT FROM switches s WHERE s.job = name AND s.kind = 'pause')
           AND (review_by <= current_date + %(notice)s::int
                    AND review_by IS DISTINCT FROM review_announced
                OR review_by <= current_date - %(lapse)s::int
                OR lower(owner) <> ALL(%(owners)s::text[]))""",
        notice=notice_days,
        lapse=lapse_days,
        owners=owners and [owner.lower() for owner in owners],
    )


def mark_announced(tx: Transaction, entry: Entry) -> bool:
    """False if someone else just has."""
    return bool(
        tx.value(
            """UPDATE standings SET review_announced = %(date)s
               WHERE job = %(job)s AND review_announced IS DISTINCT FROM %(date)s RETURNING true""",
            job=entry.job,
            date=entry.review_by,
        )
    )
