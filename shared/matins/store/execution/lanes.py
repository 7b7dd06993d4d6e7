"""What waits in each lane, and which run is next."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from matins.store.database import Sql, Transaction, as_json
from matins.workspace.lanes import BUILT_IN, Lane

_READY = """state = 'queued' AND published_at IS NOT NULL AND lane = %(lane)s
    AND id <> ALL(%(tried)s::uuid[])"""
_ROUND = f"""SELECT id, job, priority FROM runs
    WHERE {_READY} AND priority = (SELECT priority FROM top)
    AND job {{}} (SELECT after FROM top) ORDER BY job, created_at LIMIT %(most)s"""


@dataclass(frozen=True)
class Candidate:
    id: str
    job: str
    priority: int


@dataclass(frozen=True)
class Backlog:
    """Runs that are queued or waiting."""

    of_job: int
    queued_of_job: int
    of_longest: int  # Whichever job in the lane has the most.
    of_lane: int
    lane_limit: int


def next_in(
    sql: Sql, lane: str, after: Mapping[int, str], tried: Collection[str], most: int
) -> list[Candidate]:
    """Of the highest priority, the oldest runs of the job whose name comes next, going round."""
    return sql.rows(
        Candidate,
        f"""WITH top AS (
                SELECT priority, coalesce(%(after)s::json ->> priority::text, '') AS after
                FROM runs WHERE {_READY} ORDER BY priority DESC LIMIT 1)
            ({_ROUND.format(">")}) UNION ALL ({_ROUND.format("<=")}) LIMIT %(most)s""",
        lane=lane,
        after=as_json(after),
        tried=list(tried),
        most=most,
    )


def backlog(sql: Sql, job: str, lane: str) -> Backlog:
    (found,) = sql.rows(
        Backlog,
        """SELECT coalesce(sum(runs) FILTER (WHERE job = %(job)s), 0)::int AS of_job,
                  coalesce(sum(queued) FILTER (WHERE job = %(job)s), 0)::int AS queued_of_job,
                  coalesce(max(runs), 0) AS of_longest,
                  coalesce(sum(runs) FILTER (WHERE lane = %(lane)s), 0)::int AS of_lane,
                  coalesce((SELECT backlog FROM lanes WHERE name = %(lane)s), %(default)s)
                      AS lane_limit
           FROM (SELECT job, lane, count(*) AS runs,
                        count(*) FILTER (WHERE state = 'queued') AS queued FROM runs
                 WHERE parent_id IS NULL AND (state = 'queued' OR state = 'waiting')
                 AND (job = %(job)s OR lane = %(lane)s) GROUP BY job, lane) counted""",
        job=job,
        lane=lane,
        default=Lane().backlog,
    )
    return found


def names(sql: Sql) -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *sql.values("SELECT name FROM lanes ORDER BY name")]))


def rehouse(sql: Sql, gone: str, known: list[str]) -> int:
    """Move a lane's queued runs to their jobs' present lanes, or else to `default`."""
    return len(
        sql.values(
            """UPDATE runs SET lane = coalesce((
                   SELECT spec ->> 'lane' FROM jobs j JOIN job_versions v
                   ON (v.job, v.version) = (j.name, j.version)
                   WHERE j.name = runs.job AND spec ->> 'lane' = ANY(%(known)s)), 'default')
               WHERE id IN (
                   SELECT id FROM runs WHERE state = 'queued' AND published_at IS NOT NULL
                   AND lane = %(gone)s FOR NO KEY UPDATE SKIP LOCKED)
               RETURNING id""",
            gone=gone,
            known=known,
        )
    )


def replace(tx: Transaction, lanes: Mapping[str, Lane]) -> None:
    tx.execute("DELETE FROM lanes")
    tx.execute(
        "INSERT INTO lanes SELECT * FROM unnest(%(names)s::text[], %(limits)s::int[])",
        names=list(lanes),
        limits=[lane.backlog for lane in lanes.values()],
    )
