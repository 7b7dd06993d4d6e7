"""The queue of runs under each lock name, and which of them the broker has been told of.

While any run is queued under a name, exactly one run holds it, and only that one is ever published.
So a long queue costs no messages, no workers and no polling.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from matins.db.database import Sql, Transaction
from matins.db.execution.runs import COLUMNS, THE_RUN, TIED_TO_FAMILY, Ready, Run, in_state
from matins.db.tables import runs


def guard(tx: Transaction, job: str, lock_name: str | None) -> None:
    """Call this before changing the queue, and before locking any run's row."""
    # Workers of every release must agree on this name.
    tx.serialize("turn", job, lock_name or "")


@dataclass(frozen=True)
class Holder:
    id: str
    trigger: str
    slot: datetime | None


def holder(tx: Transaction, job: str, lock_name: str) -> Holder | None:
    return tx.row(
        Holder,
        """SELECT id, trigger, slot FROM runs
           WHERE job = :job AND lock_name = :name AND parent_id IS NULL AND has_turn""",
        job=job,
        name=lock_name,
    )


def lock_others(tx: Transaction, run: Run) -> list[Run]:
    """The unfinished runs that hold its name or queue for it. No worker can then move them on."""
    others = sa.select(*COLUMNS).where(
        *(runs.c.job == run.job, runs.c.lock_name == run.lock_name, runs.c.id != run.id),
        *(runs.c.parent_id.is_(None), runs.c.finished_at.is_(None)),
        runs.c.holds_lock | in_state("queued"),
    )
    return tx.rows(Run, others.order_by(runs.c.created_at).with_for_update(key_share=True))


def is_in_the_middle(tx: Transaction, run: Run) -> bool:
    """Whether it has an unsettled write or outside work. If not, it can begin neither for now."""
    children = tx.values(
        """SELECT id FROM runs WHERE parent_id = :id AND finished_at IS NULL
           ORDER BY id FOR NO KEY UPDATE""",
        id=run.id,
    )
    return bool(
        tx.value(
            """SELECT EXISTS (SELECT FROM writes WHERE settled_at IS NULL
                              AND run_id = ANY(CAST(:family AS uuid[])))
                   OR EXISTS (SELECT FROM stages
                              WHERE run_id = :id AND kind = 'external' AND state = 'running')""",
            id=run.id,
            family=[run.id, *children],
        )
    )


def advance(tx: Transaction, job: str, lock_name: str | None) -> list[Ready]:
    """Give a free name to the oldest queued run. Returns the holder, if it needs a message now."""
    return tx.rows(
        Ready,
        """WITH named AS NOT MATERIALIZED (
               SELECT * FROM runs WHERE job = :job AND lock_name = :name AND parent_id IS NULL)
           UPDATE runs SET has_turn = true, published_at = now(), ready_at = now()
           WHERE state = 'queued' AND published_at IS NULL
           AND (NOT has_turn OR ready_at <= now()) AND id = coalesce(
               (SELECT id FROM named WHERE has_turn),
               (SELECT id FROM named WHERE state = 'queued' ORDER BY created_at LIMIT 1))
           RETURNING id, lane""",
        job=job,
        name=lock_name,
    )


def waiting_since(tx: Transaction, run_id: str) -> datetime | None:
    """Since when the run has waited for its first worker, if it does."""
    since: datetime | None = tx.value(
        "SELECT ready_at FROM runs WHERE id = :id AND has_turn AND started_at IS NULL", id=run_id
    )
    return since


def backdate(tx: Transaction, run_id: str, since: datetime) -> None:
    tx.execute(
        "UPDATE runs SET ready_at = least(ready_at, :since) WHERE id = :id", id=run_id, since=since
    )


_FREE_IF_DESERTED = (
    sa.update(runs)
    .where(THE_RUN, runs.c.holds_lock, runs.c.finished_at.is_not(None))
    .where(runs.c.worker.is_(None), ~TIED_TO_FAMILY)
    .values(holds_lock=False)
)


def free_if_deserted(tx: Transaction, run_id: str) -> None:
    """For a run that has ended, and kept its name only until its children's calls were over."""
    tx.execute(_FREE_IF_DESERTED, run_id=run_id)


def take_woken(sql: Sql, limit: int) -> list[Ready]:
    """The runs whose delay is over, marked as published."""
    return sql.rows(
        Ready,
        """UPDATE runs SET published_at = now() WHERE id IN (
               SELECT id FROM runs
               WHERE state = 'queued' AND has_turn AND published_at IS NULL AND ready_at <= now()
               ORDER BY ready_at LIMIT :limit FOR NO KEY UPDATE SKIP LOCKED)
           RETURNING id, lane""",
        limit=limit,
    )


def unclaimed_lanes(sql: Sql, age: timedelta) -> list[str]:
    return sql.values(
        """SELECT DISTINCT lane FROM runs
           WHERE state = 'queued' AND published_at < now() - :age""",
        age=age,
    )


def take_lost(sql: Sql, lane: str, depth: int, age: timedelta, limit: int) -> list[Ready]:
    """The runs that have no message, marked as published again.

    Any of a lane's messages can start any of its runs, so only the count matters: there are
    `depth` messages, and each unclaimed run needs one.
    """
    return sql.rows(
        Ready,
        """WITH beyond AS (
               SELECT id, published_at FROM runs
               WHERE state = 'queued' AND lane = :lane AND published_at IS NOT NULL
               ORDER BY published_at DESC OFFSET :depth),
           sent AS (
               UPDATE runs SET published_at = now() WHERE id IN (
                   SELECT id FROM runs JOIN beyond USING (id, published_at)
                   WHERE published_at < now() - :age
                   ORDER BY published_at LIMIT :limit FOR NO KEY UPDATE OF runs SKIP LOCKED)
               RETURNING id, lane, created_at)
           SELECT id, lane FROM sent ORDER BY created_at""",
        lane=lane,
        depth=depth,
        age=age,
        limit=limit,
    )
