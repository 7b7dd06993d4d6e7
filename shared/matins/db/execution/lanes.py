"""What waits in each lane."""

from collections.abc import Mapping
from dataclasses import dataclass

from matins.db.database import Sql, Transaction
from matins.definitions.lanes import BUILT_IN, Lane


@dataclass(frozen=True)
class Backlog:
    """Runs that are queued or waiting."""

    of_job: int
    queued_of_job: int
    of_longest: int  # Whichever job in the lane has the most.
    of_lane: int
    lane_limit: int


def backlog(sql: Sql, job: str, lane: str) -> Backlog:
    return sql.one(
        Backlog,
        """SELECT coalesce(sum(runs) FILTER (WHERE job = :job), 0)::int AS of_job,
                  coalesce(sum(queued) FILTER (WHERE job = :job), 0)::int AS queued_of_job,
                  coalesce(max(runs), 0) AS of_longest,
                  coalesce(sum(runs) FILTER (WHERE lane = :lane), 0)::int AS of_lane,
                  coalesce((SELECT backlog FROM lanes WHERE name = :lane), :default)
                      AS lane_limit
           FROM (SELECT job, lane, count(*) AS runs,
                        count(*) FILTER (WHERE state = 'queued') AS queued FROM runs
                 WHERE parent_id IS NULL AND (state = 'queued' OR state = 'waiting')
                 AND (job = :job OR lane = :lane) GROUP BY job, lane) counted""",
        job=job,
        lane=lane,
        default=Lane().backlog,
    )


def names(sql: Sql) -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *sql.values("SELECT name FROM lanes ORDER BY name")]))


def applied(sql: Sql) -> list[str]:
    """None in a sandbox, whose one worker takes every run."""
    return sql.values("SELECT name FROM lanes")


def rehouse(sql: Sql, gone: str, known: list[str]) -> int:
    """Move a lane's queued runs to their jobs' present lanes, or else to `default`.

    One that a template or its step sent there stays: it may be work for one host only.
    """
    return len(
        sql.values(
            """UPDATE runs SET lane = coalesce((
                   SELECT spec ->> 'lane' FROM jobs j JOIN job_versions v
                   ON (v.job, v.version) = (j.name, j.version)
                   WHERE j.name = runs.job AND spec ->> 'lane' = ANY(:known)), 'default')
               WHERE id IN (
                   SELECT id FROM runs WHERE state = 'queued' AND published_at IS NOT NULL
                   AND lane = :gone AND EXISTS (
                       SELECT FROM job_versions WHERE job = runs.job AND version = runs.version
                       AND coalesce(spec ->> 'lane', '') NOT LIKE '%{%')
                   AND NOT EXISTS (SELECT FROM items WHERE run_id = runs.id AND lane IS NOT NULL)
                   FOR NO KEY UPDATE SKIP LOCKED)
               RETURNING id""",
            gone=gone,
            known=known,
        )
    )


def replace(tx: Transaction, lanes: Mapping[str, Lane]) -> None:
    tx.execute("DELETE FROM lanes")
    tx.execute(
        "INSERT INTO lanes SELECT * FROM unnest(CAST(:names AS text[]), CAST(:limits AS int[]))",
        names=list(lanes),
        limits=[lane.backlog for lane in lanes.values()],
    )
