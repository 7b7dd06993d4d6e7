"""A worker's hold on a run. The epoch rises at each claim and release, and fences stale writers."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from matins.store.database import Sql, Transaction
from matins.store.execution.runs import COLUMNS, TIED_TO_FAMILY, Run
from matins.store.register.memories import UNEXPIRED
from matins.store.register.switches import RUN_IS_HALTED

# A run that reaches its time limit needs a moment to say so.
_TIME_TO_FINISH = timedelta(seconds=1)
# Until it has done something, a run that had to wait takes the memory and window anew. Otherwise
# it would repeat the work of whichever runs went ahead meanwhile.
_HAS_BEGUN = """(parent_id IS NOT NULL OR catalogue IS NOT NULL AND (
    EXISTS (SELECT FROM steps WHERE run_id = runs.id)
    OR EXISTS (SELECT FROM writes WHERE run_id = runs.id)
    OR EXISTS (SELECT FROM questions WHERE run_id = runs.id)
    OR EXISTS (SELECT FROM stages WHERE run_id = runs.id AND (state = 'done' OR total > 0))))"""
STATE = f"CASE WHEN state = 'running' AND {RUN_IS_HALTED} THEN 'halted' ELSE state END"
_HELD = "(CASE WHEN %(expired)s THEN renewed_at ELSE now() END - claimed_at)"


class LeaseLost(BaseException):
    """The run has moved on without this worker. Not an Exception, so nothing swallows it."""


@dataclass(frozen=True, kw_only=True)
class Claimed(Run):
    live_state: str  # What `require` would say.


def claim(sql: Sql, run_id: str, worker: str, lease: timedelta) -> Claimed | None:
    return sql.row(
        Claimed,
        f"""WITH claimed AS (
                UPDATE runs SET
                    state = 'running', headline = NULL, published_at = NULL, stirred = false,
                    epoch = epoch + 1, worker = %(worker)s, unbooked_tokens = 0, unbooked_cost = 0,
                    attempts = attempts + (NOT attempt_open)::int, attempt_open = true,
                    claimed_at = now(), renewed_at = now(),
                    hold_until = now() + time_left + %(margin)s,
                    lease_until = now() + least(%(lease)s, time_left + %(margin)s),
                    started_at = coalesce(started_at, now()),
                    memory = CASE WHEN {_HAS_BEGUN} THEN memory ELSE (
                        SELECT value FROM memories WHERE job = runs.job AND {UNEXPIRED}) END,
                    window_start = CASE WHEN {_HAS_BEGUN} OR trigger = 'backfill'
                        THEN window_start ELSE coalesce((
                        SELECT max(coalesce(past.slot, past.created_at)) FROM runs past
                        WHERE past.job = runs.job AND past.verdict IN ('acted', 'no-op')
                        AND past.parent_id IS NULL
                        AND coalesce(past.slot, past.created_at)
                            < coalesce(runs.slot, runs.created_at)), window_start) END
                WHERE id = %(id)s AND state = 'queued' AND has_turn AND ready_at <= now()
                RETURNING {COLUMNS}, {STATE} AS live_state),
            logged AS (
                INSERT INTO run_events (run_id, kind, actor, note)
                SELECT id, 'claimed', worker, 'attempt ' || attempts FROM claimed)
            SELECT * FROM claimed""",
        id=run_id,
        worker=worker,
        lease=lease,
        margin=_TIME_TO_FINISH,
    )


def renew(sql: Sql, runs: Sequence[Run], lease: timedelta) -> dict[tuple[str, int], timedelta]:
    """For each run and epoch that still holds, how long its lease now lasts."""
    rows = sql.rows(
        lambda id, epoch, lasts: ((id, epoch), lasts),
        """UPDATE runs SET renewed_at = least(now(), hold_until),
                           lease_until = least(now() + %(lease)s, hold_until)
           FROM unnest(%(ids)s::uuid[], %(epochs)s::int[]) AS held (id, epoch)
           WHERE (runs.id, runs.epoch) = (held.id, held.epoch) AND runs.id = ANY(ARRAY(
               -- In the order that a cancel takes them: the parent, then its children by id.
               SELECT id FROM runs WHERE id = ANY(%(ids)s::uuid[])
               ORDER BY parent_id NULLS FIRST, id FOR NO KEY UPDATE))
           RETURNING runs.id, runs.epoch, lease_until - now() AS lasts""",
        ids=[run.id for run in runs],
        epochs=[run.epoch for run in runs],
        lease=lease,
    )
    return dict(rows)


def require(sql: Sql, run: Run) -> str:
    """The run's state, or `halted`. Inside a transaction, the epoch then holds until it commits."""
    clause = "FOR SHARE" if isinstance(sql, Transaction) else ""
    state: str | None = sql.value(
        f"SELECT {STATE} FROM runs WHERE id = %(id)s AND epoch = %(epoch)s {clause}",
        id=run.id,
        epoch=run.epoch,
    )
    if state is None:
        raise LeaseLost
    return state


def end(tx: Transaction, run: Run, *, expired: bool) -> Run | None:
    """Take the run from its worker. None if the epoch has moved on, or the lease was renewed.

    A worker that died is charged for its time up to the last sign of life, and for the prompt
    of a model call in flight.
    """
    return tx.row(
        Run,
        f"""UPDATE runs SET
                epoch = epoch + 1, worker = NULL, lease_until = NULL, hold_until = NULL,
                has_turn = (state = 'running' OR {TIED_TO_FAMILY}),
                held_tokens = 0, held_cost = 0, risked_tokens = 0, risked_cost = 0,
                spent_tokens = spent_tokens + risked_tokens, spent_cost = spent_cost + risked_cost,
                unbooked_tokens = unbooked_tokens + risked_tokens,
                unbooked_cost = unbooked_cost + risked_cost, busy = busy + {_HELD},
                time_left = greatest(interval '0', time_left - {_HELD})
            WHERE id = %(id)s AND epoch = %(epoch)s AND (NOT %(expired)s OR lease_until < now())
            RETURNING {COLUMNS}""",
        id=run.id,
        epoch=run.epoch,
        expired=expired,
    )


def expired(sql: Sql, limit: int) -> list[Run]:
    # `lease_until` has no index, so that a renewal is a cheap in-page update.
    return sql.rows(
        Run,
        f"""SELECT {COLUMNS} FROM runs WHERE worker IS NOT NULL AND lease_until < now()
            ORDER BY lease_until LIMIT %(limit)s""",
        limit=limit,
    )
