"""How the latest runs ended. Each query reads a bounded number of rows, whatever the history."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from matins.store.database import Sql

ENDINGS = ("acted", "no-op", "blocked", "failed", "cancelled", "skipped")

# In the form that has an index.
JOB_AND_ENDING = "job || ' ' || ending"


@dataclass(frozen=True)
class Ending:
    id: str
    job: str
    outcome: str
    reason: str | None
    headline: str | None
    finished_at: datetime


def endings_of(job: str, outcomes: Sequence[str], most: int, columns: str) -> str:
    """A subquery for the last runs of `job`, an SQL expression, to have ended in these ways.

    One look for each way, so that a flood of any other kind is never waded through.
    """
    return f"""SELECT {columns} FROM unnest(ARRAY{list(outcomes)}) AS outcome, LATERAL (
                   SELECT * FROM runs WHERE {JOB_AND_ENDING} = {job} || ' ' || outcome
                   ORDER BY finished_at DESC LIMIT {most:d}) ended
               ORDER BY finished_at DESC LIMIT {most:d}"""


def by_job(
    sql: Sql, jobs: list[str], outcomes: Sequence[str], most: int
) -> dict[str, list[Ending]]:
    """Newest first."""
    columns = "id, job, outcome, reason, left(headline, 300) AS headline, finished_at"
    found: dict[str, list[Ending]] = {job: [] for job in jobs}
    for ending in sql.rows(
        Ending,
        f"""SELECT newest.* FROM unnest(%(jobs)s::text[]) AS name,
            LATERAL ({endings_of("name", outcomes, most, columns)}) newest
            ORDER BY finished_at DESC""",
        jobs=jobs,
    ):
        found[ending.job].append(ending)
    return found


def tallies(sql: Sql, within: timedelta, most: int) -> dict[str, int]:
    """How many ended in each way, counting no further than `most`."""
    return dict(
        sql.rows(
            lambda outcome, count: (outcome, count),
            """SELECT outcome, (SELECT count(*) FROM (
                    SELECT FROM runs WHERE ending = outcome AND finished_at > now() - %(within)s
                    ORDER BY finished_at DESC LIMIT %(most)s) counted)
                FROM unnest(%(outcomes)s::text[]) AS outcome""",
            outcomes=list(ENDINGS),
            within=within,
            most=most,
        )
    )
