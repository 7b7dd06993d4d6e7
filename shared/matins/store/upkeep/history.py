"""Pruning, one batch at a time."""

from datetime import timedelta

from matins.store.database import Sql

_OLD = "now() - %(age)s"
# A skipped run's key is free in any case. But a filtered file or row is still there to be found.
_FORGETTABLE = "state = 'skipped' AND trigger NOT IN ('file', 'table')"


def _delete(table: str, condition: str) -> str:
    return f"""DELETE FROM {table} WHERE ctid = ANY(ARRAY(
                   SELECT ctid FROM {table} WHERE {condition}
                   LIMIT %(limit)s FOR UPDATE SKIP LOCKED)) RETURNING 1"""


_STATEMENTS = (
    _delete(
        "runs",
        f"{_FORGETTABLE} AND pruned_at IS NULL AND parent_id IS NULL AND finished_at < {_OLD}",
    ),
    # Any other keeps a bare row: that is its key, and where the job's next window starts.
    f"""WITH pruned AS (
            UPDATE runs SET pruned_at = now(), input = '{{}}', headline = NULL, details = NULL,
                            output = NULL, event = NULL, memory = NULL, skill_changes = NULL
            WHERE id IN (
                SELECT id FROM runs WHERE finished_at < {_OLD} AND pruned_at IS NULL
                AND NOT ({_FORGETTABLE}) AND worker IS NULL AND parent_id IS NULL AND NOT pinned
                AND NOT (has_children AND EXISTS (  -- A child's unknown write needs its row.
                    SELECT FROM writes JOIN runs child ON child.id = run_id
                    WHERE settled_at IS NULL AND child.parent_id = runs.id))
                ORDER BY finished_at LIMIT %(limit)s FOR NO KEY UPDATE SKIP LOCKED)
            RETURNING id),
        steps AS (DELETE FROM steps WHERE run_id IN (SELECT id FROM pruned)),
        children AS (DELETE FROM runs WHERE parent_id IN (SELECT id FROM pruned)),
        stages AS (DELETE FROM stages WHERE run_id IN (SELECT id FROM pruned)),
        questions AS (DELETE FROM questions WHERE run_id IN (SELECT id FROM pruned)),
        externals AS (DELETE FROM externals WHERE run_id IN (SELECT id FROM pruned)),
        indexed AS (DELETE FROM recollections WHERE run_id IN (SELECT id FROM pruned)),
        logs AS (DELETE FROM logs WHERE run_id IN (SELECT id FROM pruned)),
        events AS (DELETE FROM run_events WHERE run_id IN (SELECT id FROM pruned))
        SELECT 1 FROM pruned""",
    # An unsettled write has no `settled_at`, so it stays.
    _delete(
        "writes",
        f"""settled_at < {_OLD} AND NOT (reserved AND settled_at + key_ttl > now())
            AND NOT EXISTS (SELECT FROM runs WHERE id = writes.run_id AND pruned_at IS NULL)
            AND NOT EXISTS (SELECT FROM runs WHERE state = 'waiting' AND waits_for = writes.id)""",
    ),
    # The daily cap counts today's messages, however short the retention.
    _delete("outbox", "finished_at < now() - greatest(%(age)s, interval '2 days')"),
    _delete("spend", "minute < now() - interval '2 days'"),
    _delete("sends", "at < now() - interval '1 hour'"),
    _delete("processes", "alive_until < now() - interval '1 hour'"),
    _delete("aliases", "expires_at < now()"),
    _delete("sessions", "expires_at < now()"),
    _delete("memories", "expires_at < now()"),
)


def prune_batch(sql: Sql, age: timedelta, limit: int) -> bool:
    """True if there may be more to prune."""
    counts = [len(sql.values(statement, age=age, limit=limit)) for statement in _STATEMENTS]
    return max(counts) >= limit
