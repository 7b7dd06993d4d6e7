"""The figures behind the metrics. None of them costs a run anything, or grows with the history."""

from dataclasses import dataclass
from datetime import timedelta

from matins.db.database import Sql, Transaction

# The upper bounds of the histograms' buckets, in seconds.
BOUNDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0, 3600.0)

_EXECUTED = ("acted", "no-op", "blocked", "failed", "cancelled")
_COUNT = """
    WITH ended AS (
        SELECT job, lane, coalesce(verdict, state) AS outcome, round, reused, started_at - CASE
                   WHEN trigger = 'clock' OR slot > created_at THEN slot ELSE created_at END AS lag
        FROM runs WHERE parent_id IS NULL AND pruned_at IS NULL
        AND finished_at > :since AND finished_at <= :until),
    made AS (
        SELECT job, kind, s.tokens, s.cost, s.finished_at - s.started_at AS took
        FROM steps s JOIN runs ON id = run_id
        WHERE s.finished_at > :since AND s.finished_at <= :until),
    timed AS (
        SELECT 'lag' AS name, lane AS label, greatest(extract(epoch FROM lag), 0)::float8 AS seconds
        FROM ended WHERE lag IS NOT NULL AND round = 0
        UNION ALL SELECT 'step', kind, extract(epoch FROM took) FROM made),
    facts (name, labels, value) AS (
        SELECT 'runs', ARRAY[job, outcome], 1::float8 FROM ended
        UNION ALL SELECT 'reused', ARRAY[job], 1 FROM ended WHERE reused IS NOT NULL
        UNION ALL SELECT 'tokens', ARRAY[job], tokens FROM made WHERE tokens > 0
        UNION ALL SELECT 'cost', ARRAY[job], cost FROM made WHERE cost > 0
        UNION ALL SELECT name || '_sum', ARRAY[label], seconds FROM timed
        UNION ALL SELECT name || '_bucket', ARRAY[label, coalesce((
            SELECT min(bound) FROM unnest(CAST(:bounds AS float8[])) bound WHERE seconds <= bound),
            'Infinity')::text], 1 FROM timed)
    INSERT INTO counters SELECT name, labels, sum(value) FROM facts GROUP BY name, labels
    ON CONFLICT (name, labels) DO UPDATE SET value = counters.value + excluded.value"""


@dataclass(frozen=True)
class Counter:
    name: str
    labels: list[str]
    value: float


@dataclass(frozen=True)
class Lane:
    lane: str
    ready: int  # For a worker.
    in_line: int  # Behind a lock name, or until a retry is due.
    running: int
    oldest_seconds: float


@dataclass(frozen=True)
class Backlog:
    channel: str
    messages: int
    oldest_seconds: float


def count_up(tx: Transaction, behind: timedelta) -> list[Counter]:
    """Add what has ended since the last time. It stays `behind`, for transactions still open."""
    tx.serialize("counters")
    since, until = tx.value("SELECT until FROM counted"), tx.clock() - behind
    if since is None:
        tx.execute("INSERT INTO counted VALUES (:until)", until=until)
    elif since < until:
        tx.execute(_COUNT, since=since, until=until, bounds=list(BOUNDS))
        tx.execute("UPDATE counted SET until = :until", until=until)
    return tx.rows(Counter, "SELECT name, labels, value FROM counters ORDER BY name, labels")


def lanes(sql: Sql) -> list[Lane]:
    return sql.rows(
        Lane,
        """SELECT lane, count(*) FILTER (WHERE due) AS ready,
                  count(*) FILTER (WHERE NOT due) AS in_line,
                  count(*) FILTER (WHERE due IS NULL) AS running,
                  coalesce(extract(epoch FROM now() - min(ready_at) FILTER (WHERE due)), 0)::float8
                      AS oldest_seconds
           FROM (SELECT lane, ready_at, CASE WHEN state = 'queued'
                            THEN has_turn AND ready_at <= now() END AS due
                 FROM runs WHERE worker IS NOT NULL
                 OR state = 'queued' AND parent_id IS NULL
                 OR state = 'queued' AND published_at IS NOT NULL
                 OR state = 'queued' AND has_turn AND published_at IS NULL) live
           GROUP BY lane""",
    )


def waiting(sql: Sql) -> list[tuple[str, str, int]]:
    """How many runs wait, by job and reason."""
    return sql.rows(
        lambda job, reason, count: (job, reason, count),
        """SELECT job, reason, count(*) FROM runs
           WHERE state = 'waiting' AND parent_id IS NULL GROUP BY job, reason""",
    )


def outbox_backlog(sql: Sql) -> list[Backlog]:
    return sql.rows(
        Backlog,
        """SELECT channel, count(*) AS messages,
                  extract(epoch FROM now() - min(created_at))::float8 AS oldest_seconds
           FROM outbox WHERE state = 'pending' GROUP BY channel ORDER BY channel""",
    )


def silences(sql: Sql) -> list[tuple[str, float, bool]]:
    """For each job: the seconds since its last run started, and whether it is overdue.

    With none on record, it counts from its last success, or else from when it was applied.
    """
    return sql.rows(
        lambda name, seconds, overdue: (name, seconds, overdue),
        """SELECT name, extract(epoch FROM now() - coalesce(greatest(
                      (SELECT started_at FROM unnest(CAST(:executed AS text[])) outcome, LATERAL (
                           SELECT started_at, finished_at FROM runs
                           WHERE job || ' ' || ending = j.name || ' ' || outcome
                           ORDER BY finished_at DESC LIMIT 1) ended
                       ORDER BY finished_at DESC LIMIT 1),
                      (SELECT max(started_at) FROM runs WHERE job = j.name
                       AND (worker IS NOT NULL OR state = 'waiting') AND parent_id IS NULL)),
                      (SELECT max(coalesce(slot, created_at)) FROM runs WHERE job = j.name
                       AND verdict IN ('acted', 'no-op') AND parent_id IS NULL),
                      applied_at))::float8 AS seconds,
                  EXISTS (SELECT FROM standings WHERE job = j.name AND overdue_since IS NOT NULL)
                  OR EXISTS (SELECT FROM sources WHERE job = j.name AND overdue) AS overdue
           FROM jobs j WHERE removed_at IS NULL AND enabled AND NOT has_instances ORDER BY name""",
        executed=list(_EXECUTED),
    )
