"""How the latest runs ended. Each query reads a bounded number of rows, whatever the history."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from matins.db.database import Sql

ENDINGS = ("acted", "no-op", "blocked", "failed", "cancelled", "skipped")


@dataclass(frozen=True)
class Ending:
    id: str
    job: str
    outcome: str
    reason: str | None
    headline: str | None
    finished_at: datetime


def by_job(
    sql: Sql, jobs: list[str], outcomes: Sequence[str], most: int
) -> dict[str, list[Ending]]:
    """Newest first. One look for each outcome, so that a flood of another costs nothing."""
    found: dict[str, list[Ending]] = {job: [] for job in jobs}
    for ending in sql.rows(
        Ending,
        """SELECT newest.* FROM unnest(CAST(:jobs AS text[])) AS name, LATERAL (
               SELECT id, job, outcome, reason, left(headline, 300) AS headline, finished_at
               FROM unnest(CAST(:outcomes AS text[])) AS outcome, LATERAL (
                   SELECT * FROM runs WHERE job || ' ' || ending = name || ' ' || outcome
                   ORDER BY finished_at DESC LIMIT :most) ended
               ORDER BY finished_at DESC LIMIT :most) newest
           ORDER BY finished_at DESC""",
        outcomes=list(outcomes),
        most=most,
        jobs=jobs,
    ):
        found[ending.job].append(ending)
    return found


def lately(sql: Sql, outcomes: Sequence[str], since: datetime, most: int) -> list[Ending]:
    """Of the jobs that are applied: up to `most` with each outcome."""
    return sql.rows(
        Ending,
        """SELECT id, job, outcome, reason, left(headline, 300) AS headline, finished_at
           FROM unnest(CAST(:outcomes AS text[])) AS outcome, LATERAL (
               SELECT * FROM runs WHERE ending = outcome AND finished_at > :since
               ORDER BY finished_at DESC LIMIT :most) ended
           WHERE (SELECT removed_at IS NULL FROM jobs WHERE name = job)""",
        outcomes=list(outcomes),
        since=since,
        most=most,
    )


def partial(sql: Sql, since: datetime, most: int) -> list[Ending]:
    """The successes that went on past failures, newest first."""
    return sql.rows(
        Ending,
        """SELECT id, job, verdict AS outcome, reason, left(headline, 300) AS headline, finished_at
           FROM runs WHERE reason = 'partial' AND parent_id IS NULL AND finished_at > :since
           AND verdict <> 'blocked' ORDER BY finished_at DESC LIMIT :most""",
        since=since,
        most=most,
    )


def tallies(sql: Sql, within: timedelta, most: int) -> dict[str, int]:
    """How many ended in each way, counting no further than `most`."""
    return dict(
        sql.rows(
            lambda outcome, count: (outcome, count),
            """SELECT outcome, (SELECT count(*) FROM (
                    SELECT FROM runs WHERE ending = outcome AND finished_at > now() - :within
                    ORDER BY finished_at DESC LIMIT :most) counted)
                FROM unnest(CAST(:outcomes AS text[])) AS outcome""",
            outcomes=list(ENDINGS),
            within=within,
            most=most,
        )
    )
