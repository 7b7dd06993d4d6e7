"""The items of a stage that is spread over the fleet, and the child run that each becomes.

A child that ends starts the next item itself, so the parent sleeps until all are at rest, and no
statement on an item's way looks at more than the open ones. Call these under the lock name's guard.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from matins.db.database import Sql, Transaction
from matins.db.execution.runs import COLUMNS, Ready, Run
from matins.db.expressions import (
    NOW,
    condition,
    param,
)
from matins.db.tables import items, runs
from matins.db.workflow.stages import Stage

_LIVE = (runs.c.parent_id == param("parent")) & runs.c.finished_at.is_(None)
# It is in the middle of nothing: it waits for a person or for outside work, or for its next try.
_IDLE = condition(
    """(state = 'waiting' AND reason IN ('approval', 'external')
        OR state = 'queued' AND NOT attempt_open
           AND NOT EXISTS (SELECT FROM writes WHERE run_id = runs.id AND state = 'pending'))"""
)


@dataclass(frozen=True)
class NewItem:
    value: Any = None
    name: str | None = None
    needs: Sequence[int] = ()
    lane: str | None = None  # Or else its parent's.


@dataclass(frozen=True)
class Item:
    stage_id: str
    number: int
    value: Any
    earlier: dict[str, Any]  # The outputs of the items that it needs, by name.
    # It changes with a retry, and when an operator corrects a result that the stage sees.
    revision: str


@dataclass(frozen=True)
class Tally:
    open: int
    ready: int
    done: int
    failed: int
    fatal: bool

    def stops(self, stage: Stage) -> bool:
        return self.fatal or (stage.stops and self.failed > 0)


@dataclass(frozen=True)
class Child:
    """An item as its parent lists it. `id` is null until it has started."""

    stage_id: str
    number: int
    name: str | None
    fatal: bool
    id: str | None
    state: str
    verdict: str | None
    reason: str | None
    headline: str | None
    attempts: int | None
    tokens: int | None
    started_at: datetime | None
    finished_at: datetime | None


def add(tx: Transaction, run_id: str, stage_id: str, items: Sequence[NewItem]) -> None:
    unblocks: list[list[int]] = [[] for _ in items]
    for number, item in enumerate(items):
        for need in item.needs:
            unblocks[need].append(number)
    tx.execute(
        """WITH parent AS (UPDATE runs SET has_children = true WHERE id = :run_id)
           INSERT INTO items (stage_id, number, name, value, needs, unblocks, blockers, lane)
           SELECT :stage_id, place - 1, name, value::json, needs::int[], unblocks::int[],
                  cardinality(needs::int[]), lane
           FROM unnest(CAST(:names AS text[]), CAST(:values AS text[]), CAST(:needs AS text[]),
                       CAST(:unblocks AS text[]), CAST(:lanes AS text[]))
               WITH ORDINALITY AS item (name, value, needs, unblocks, lane, place)
           ON CONFLICT (stage_id, number) DO NOTHING""",
        run_id=run_id,
        stage_id=stage_id,
        names=[item.name for item in items],
        values=[json.dumps(item.value) for item in items],
        needs=[_array(item.needs) for item in items],
        unblocks=list(map(_array, unblocks)),
        lanes=[item.lane for item in items],
    )


def _array(numbers: Sequence[int]) -> str:
    """As text, because Postgres has no array of arrays that differ in length."""
    return "{" + ",".join(map(str, numbers)) + "}"


def start_next(tx: Transaction, parent_id: str, stage_id: str) -> None:
    """Fill the stage up to its cap. An item that ran before resumes from its child's journal."""
    tx.execute(
        """WITH chosen AS (
                UPDATE items SET state = 'open' WHERE run_id = ANY(ARRAY(
                    SELECT run_id FROM items
                    WHERE stage_id = :stage AND state = 'pending' AND blockers = 0
                    ORDER BY number LIMIT greatest(0,
                        (SELECT cap FROM stages WHERE id = :stage)
                        - (SELECT count(*) FROM runs WHERE parent_id = :parent
                           AND finished_at IS NULL AND :stage = (
                               SELECT stage_id FROM items WHERE run_id = runs.id)))))
                RETURNING run_id, number, lane)
            INSERT INTO runs (id, parent_id, job, version, key, trigger, input, lane, trace_id,
                              traceparent, priority, state, lock_name, has_turn, max_attempts,
                              time_left, created_at)
            SELECT c.run_id, p.id, job, version, c.run_id, trigger, '{}', coalesce(c.lane, p.lane),
                   trace_id, traceparent, priority, 'queued', lock_name, true, s.attempts,
                   s.time_limit, clock_timestamp()
            FROM chosen c, runs p, stages s WHERE p.id = :parent AND s.id = :stage
            ORDER BY number
            ON CONFLICT (id) DO UPDATE SET state = 'queued', verdict = NULL, reason = NULL,
                finished_at = NULL, ready_at = now(), published_at = NULL, stalled_since = NULL,
                round = runs.round + 1, attempt_open = false, errors = 0,
                max_attempts = runs.attempts + excluded.max_attempts,
                time_left = excluded.time_left""",
        parent=parent_id,
        stage=stage_id,
    )


def take_ready(tx: Transaction, parent_id: str) -> list[Ready]:
    """The children that need a message now, marked as published."""
    return tx.rows(
        Ready,
        """WITH sent AS (
                UPDATE runs SET published_at = now()
                WHERE parent_id = :parent AND finished_at IS NULL AND state = 'queued'
                AND published_at IS NULL AND ready_at <= now() RETURNING id, lane, created_at)
            SELECT id, lane FROM sent ORDER BY created_at""",
        parent=parent_id,
    )


def of_child(sql: Sql, run_id: str) -> Item:
    return sql.one(
        Item,
        """SELECT stage_id, number, value, (
               SELECT coalesce(json_object_agg(e.name, output ORDER BY e.number), '{}')
               FROM items e JOIN runs ON id = e.run_id
               WHERE e.stage_id = i.stage_id AND e.number = ANY(i.needs)) AS earlier,
               (SELECT concat(own.round, ARRAY(SELECT xmin FROM stages WHERE id = ANY(own.sees)))
                FROM stages own WHERE id = i.stage_id) AS revision
           FROM items i WHERE run_id = :id""",
        id=run_id,
    )


def place_of(sql: Sql, child_id: str) -> tuple[str, int]:
    """Its step, and its number among that step's items."""
    return sql.one(
        lambda step, number: (step, number),
        "SELECT step, number FROM items JOIN stages ON id = stage_id WHERE items.run_id = :id",
        id=child_id,
    )


def close(tx: Transaction, child_id: str, *, succeeded: bool, fatal: bool) -> tuple[str, bool]:
    """The item's stage, and whether this has stopped it. That takes its cap away."""
    return tx.one(
        lambda stage_id, stopped: (stage_id, stopped),
        """WITH item AS (
               UPDATE items SET fatal = :fatal,
                                state = CASE WHEN :succeeded THEN 'done' ELSE 'failed' END
               WHERE run_id = :id RETURNING stage_id, unblocks),
           freed AS (
               UPDATE items SET blockers = blockers - 1
               WHERE :succeeded AND stage_id = (SELECT stage_id FROM item)
               AND number = ANY((SELECT unblocks FROM item)::int[])),
           stopped AS (
               UPDATE stages SET cap = 0 FROM item
               WHERE id = stage_id AND NOT :succeeded AND (stops OR :fatal) RETURNING 1)
           SELECT stage_id, EXISTS (SELECT FROM stopped) AS stopped FROM item""",
        id=child_id,
        succeeded=succeeded,
        fatal=fatal,
    )


def is_at_rest(tx: Transaction, parent_id: str, child_id: str) -> bool:
    """Whether this child's stage can get no further without its parent or a person."""
    return not tx.value(
        """SELECT true FROM runs, stages
            WHERE stages.id = (SELECT stage_id FROM items WHERE run_id = :id)
            AND runs.parent_id = :parent AND runs.finished_at IS NULL
            AND stages.id = (SELECT stage_id FROM items WHERE run_id = runs.id)
            AND (runs.state <> 'waiting' OR runs.reason = 'external' AND cap > 0) LIMIT 1""",
        parent=parent_id,
        id=child_id,
    )


def tally(sql: Sql, stage_id: str) -> Tally:
    return sql.one(
        Tally,
        """SELECT count(*) FILTER (WHERE state = 'open') AS open,
                  count(*) FILTER (WHERE state = 'pending' AND blockers = 0) AS ready,
                  count(*) FILTER (WHERE state = 'done') AS done,
                  count(*) FILTER (WHERE state = 'failed') AS failed,
                  coalesce(bool_or(fatal), false) AS fatal
           FROM items WHERE stage_id = :id""",
        id=stage_id,
    )


def live_children(sql: Sql, parent_id: str) -> list[Run]:
    return sql.rows(Run, sa.select(*COLUMNS).where(_LIVE), parent=parent_id)


def cancel(
    tx: Transaction, parent_id: str, headline: str, stage_ids: Sequence[str] | None = None
) -> list[Run]:
    """Every live child or, of these stages, the idle ones.

    Their items go back to `pending`, so that a retry takes them up.
    """
    which = sa.select(runs.c.id).where(_LIVE).order_by(runs.c.id).with_for_update(key_share=True)
    if stage_ids is not None:
        stage = sa.select(items.c.stage_id).where(items.c.run_id == runs.c.id).scalar_subquery()
        which = which.where(_IDLE, stage.in_(stage_ids))
    if not (ids := tx.values(which, parent=parent_id)):
        return []
    tx.execute(sa.update(items).where(items.c.run_id.in_(ids)).values(state="pending"))
    change = sa.update(runs).values(
        state="cancelled", reason="parent", headline=headline, published_at=None, finished_at=NOW
    )
    return tx.rows(Run, change.where(runs.c.id.in_(ids)).returning(*COLUMNS))


def values(sql: Sql, stage_id: str) -> list[Any]:
    return sql.values("SELECT value FROM items WHERE stage_id = :id ORDER BY number", id=stage_id)


def renew_values(tx: Transaction, stage_id: str, values: Sequence[Any]) -> None:
    """Of those still to do. Only if it is still the same list: as long, and alike in the others."""
    tx.execute(
        """WITH fresh AS (SELECT place - 1 AS number, text
                          FROM unnest(CAST(:values AS text[])) WITH ORDINALITY AS _ (text, place))
           UPDATE items SET value = text::json FROM fresh
           WHERE stage_id = :id AND items.number = fresh.number AND state = 'pending'
           AND NOT EXISTS (
               SELECT FROM (SELECT * FROM items WHERE stage_id = :id) old
               FULL JOIN fresh USING (number)
               WHERE state IS NULL OR text IS NULL
               OR (state <> 'pending' AND value::text <> text))""",
        id=stage_id,
        values=[*map(json.dumps, values)],
    )


def put_back_failed(tx: Transaction, stage_id: str) -> None:
    """And the agents that went on past a failed write, which have freed other items already."""
    tx.execute(
        """UPDATE items SET state = 'pending', fatal = false,
                            unblocks = CASE state WHEN 'done' THEN '{}' ELSE unblocks END
           WHERE stage_id = :id AND (state = 'failed' OR state = 'done'
               AND (SELECT reason = 'partial' FROM runs WHERE runs.id = run_id))""",
        id=stage_id,
    )


def listed(sql: Sql, stage_ids: Sequence[str]) -> list[Child]:
    return sql.rows(
        Child,
        """SELECT stage_id, number, name, fatal, id, coalesce(runs.state, 'pending') AS state,
                  verdict, reason, headline, attempts, tokens, started_at, finished_at
           FROM items LEFT JOIN runs ON id = run_id
           WHERE stage_id = ANY(CAST(:ids AS uuid[])) ORDER BY stage_id, number""",
        ids=list(stage_ids),
    )


def outputs(sql: Sql, stage_id: str, max_bytes: int) -> list[Any] | None:
    """In order, with a null for each item that has none. None if they are too large to load."""
    done = items.outerjoin(runs, (runs.c.id == items.c.run_id) & (items.c.state == "done"))
    query = sa.select(runs.c.output).select_from(done).where(items.c.stage_id == stage_id)
    size = sa.func.sum(sa.func.octet_length(runs.c.output.cast(sa.Text)))
    if (sql.value(query.with_only_columns(size)) or 0) > max_bytes:
        return None
    return sql.values(query.order_by(items.c.number))
