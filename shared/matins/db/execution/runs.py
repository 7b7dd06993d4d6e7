"""The `runs` table: making a run, reading it, and changing its state."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import INTERVAL
from sqlalchemy.dialects.postgresql import insert as upsert

from matins.db.database import Sql, Transaction
from matins.db.expressions import (
    CLOCK,
    NOW,
    columns_of,
    condition,
    const,
    field_names,
    id_starts_with,
    param,
    params_for,
)
from matins.db.registry.jobs import Version
from matins.db.tables import run_events, runs, switches, writes
from matins.errors import MatinsError, NotFound
from matins.findings import Stated, Statement, listed_in
from matins.outcome import Outcome, State, Verdict


@dataclass(frozen=True)
class Ready:
    """A run to publish once the transaction that readied it has committed."""

    id: str
    lane: str


@dataclass(frozen=True, kw_only=True)
class NewRun:
    id: str
    job: str
    version: int
    key: str
    trigger: str
    slot: datetime | None
    input: Any
    event: dict[str, Any] | None
    lane: str
    trace_id: str
    missed_slots: int | None
    window_start: datetime | None
    created_at: datetime
    ready_at: datetime
    max_attempts: int
    time_left: timedelta
    priority: int = 0
    business_date: date | None = None
    state: State = "queued"
    reason: str | None = None
    headline: str | None = None
    lock_name: str | None = None
    holds_lock: bool = False
    traceparent: str | None = None  # As its caller gave it.
    random_key: bool = False


@dataclass(frozen=True, kw_only=True)
class Run(NewRun):
    """A row of `runs`. The migrations describe the less obvious columns."""

    parent_id: str | None
    has_children: bool
    wake_pending: bool
    pinned: bool
    errors: int
    losses: int
    spent_tokens: int
    spent_cost: float
    firings: int
    verdict: Verdict | None
    details: str | None
    output: Any
    waits_for: str | None
    epoch: int
    worker: str | None
    claimed_at: datetime | None
    attempts: int
    retry: int  # How often `matins retry` has reopened it.
    stalled_since: datetime | None
    first_retry: int  # The one in which it last started afresh.
    tokens: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost: float
    memory: dict[str, Any] | None
    skill_changes: dict[str, list[str]] | None
    pruned_at: datetime | None
    catalogue: str | None
    started_at: datetime | None
    finished_at: datetime | None
    open_findings: list[dict[str, Any]] | None
    statements: list[dict[str, Any]] | None
    reused: str | None
    replaces: int

    @property
    def scope(self) -> str:
        """What its findings and its fingerprint are about. Empty for the whole job."""
        return "" if self.lock_name in (None, self.job, self.key) else str(self.lock_name)

    @property
    def findings(self) -> list[Stated] | None:
        """None unless it has stated them."""
        stated = self.statements
        return listed_in(map(Statement.from_json, stated)) if stated else None

    @property
    def root_id(self) -> str:
        """The run that people know of: this one, or its parent."""
        return self.parent_id or self.id


COLUMNS = columns_of(runs, Run)
THE_RUN = runs.c.id == param("run_id")
IS_HALTED = (
    sa.exists()
    .where(switches.c.kind == const("halt"), switches.c.job.in_([runs.c.job, const("*")]))
    .correlate(runs)
)
# A child holds its lock name only through its parent, whose hold lasts while any child is at work.
TIED_TO_FAMILY = condition(
    """(runs.parent_id IS NOT NULL OR runs.has_children AND EXISTS (
        SELECT FROM runs child WHERE child.parent_id = runs.id AND child.worker IS NOT NULL))"""
)


def in_state(state: State, table: sa.FromClause = runs) -> sa.ColumnElement[bool]:
    return table.c.state == const(state)


def _insert() -> sa.Executable:
    new = params_for(runs, field_names(NewRun))
    ended = new["state"].in_([const("skipped"), const("failed")])
    times = {
        "published_at": sa.case((new["holds_lock"], NOW)),
        "finished_at": sa.case((ended, CLOCK)),
    }
    statement = upsert(runs).values(new | times)
    again = statement.excluded
    revived = {name: again[name] for name in new | times if name not in _KEPT_WHEN_REVIVED}
    return statement.on_conflict_do_update(
        index_elements=[runs.c.job, runs.c.key],
        set_={
            **revived,
            "firings": runs.c.firings + const(1),
            "missed_slots": sa.func.greatest(runs.c.missed_slots, again.missed_slots),
            "created_at": sa.case(
                (again.state == const("skipped"), runs.c.created_at), else_=again.created_at
            ),
        },
        where=in_state("skipped"),
    ).returning(*COLUMNS)


_KEPT_WHEN_REVIVED = ("id", "job", "key")
_INSERT = _insert()


def insert(tx: Transaction, new: NewRun) -> Run | None:
    """Make the run, or revive a skipped one. None if its key has any other run.

    It comes back skipped, as a `duplicate`, if its key or its event has a tombstone.
    """
    return tx.row(Run, _INSERT, **vars(new))


def holding_key(sql: Sql, job: str, key: str) -> str | None:
    """The id of the run that has this key, and would not be revived."""
    run_id: str | None = sql.value(
        "SELECT id FROM runs WHERE job = :job AND key = :key AND state <> 'skipped'",
        job=job,
        key=key,
    )
    return run_id


def count_firing(tx: Transaction, run_id: str) -> Run:
    return tx.one(Run, _update(run_id, firings=runs.c.firings + 1).returning(*COLUMNS))


_GET = sa.select(*COLUMNS).where(THE_RUN)
_GET_AND_LOCK = _GET.with_for_update(key_share=True)


def get(sql: Sql, run_id: str, *, lock: bool = False) -> Run:
    return sql.one(Run, _GET_AND_LOCK if lock else _GET, run_id=run_id)


def get_many(sql: Sql, run_ids: list[str]) -> list[Run]:
    return sql.rows(Run, sa.select(*COLUMNS).where(runs.c.id.in_(run_ids)))


def find(sql: Sql, prefix: str) -> Run:
    """The run whose id starts with `prefix`."""
    found = sql.rows(Run, sa.select(*COLUMNS).where(id_starts_with(runs.c.id, prefix)).limit(2))
    if not found:
        raise NotFound(
            f"there is no run {prefix!r}. `matins runs` lists their ids, until they are pruned."
        )
    if len(found) > 1:
        raise MatinsError(f"more than one run starts with {prefix!r}. Give more of the id.")
    return found[0]


_FROM_OUTCOME = ("state", "verdict", "reason", "headline", "details", "output", "waits_for")


def _set_state() -> sa.Executable:
    keeps_lock, is_error, ends_attempt, stalled, final = (
        param(name, sa.Boolean)
        for name in ("keeps_lock", "is_error", "ends_attempt", "stalled", "final")
    )
    moved = (
        sa.update(runs)
        .where(THE_RUN)
        .values(
            **params_for(runs, (*_FROM_OUTCOME, "statements")),
            holds_lock=runs.c.holds_lock
            & (keeps_lock | runs.c.worker.is_not(None) | TIED_TO_FAMILY),
            errors=runs.c.errors + is_error.cast(sa.Integer),
            wake_pending=sa.false(),
            attempt_open=runs.c.attempt_open & ~ends_attempt,
            stalled_since=sa.case((stalled, sa.func.coalesce(runs.c.stalled_since, NOW))),
            ready_at=NOW + param("delay", INTERVAL),
            published_at=sa.null(),
            finished_at=sa.case((final, NOW)),
        )
        .returning(runs.c.id, runs.c.verdict, runs.c.state, runs.c.headline)
        .cte("moved")
    )
    kind = sa.func.coalesce(moved.c.verdict, moved.c.state)
    event = sa.select(moved.c.id, kind, param("by", sa.Text), moved.c.headline)
    logged = sa.insert(run_events).from_select(["run_id", "kind", "actor", "note"], event)
    return sa.select(moved.c.id).add_cte(logged.cte("logged"))


_SET_STATE = _set_state()


def set_state(tx: Transaction, run_id: str, outcome: Outcome, actor: str | None) -> None:
    """It also goes among the run's events.

    The run keeps its lock name unless it has ended, or waits for a person or for budget. Even then
    it keeps it while a worker still has it or one of its children.
    """
    keeps_lock = outcome.state == "queued" or outcome.reason in ("halted", "children", "external")
    flags = ("is_error", "ends_attempt", "stalled", "final", "delay")
    tx.execute(
        _SET_STATE,
        **{name: getattr(outcome, name) for name in (*_FROM_OUTCOME, *flags)},
        run_id=run_id,
        statements=outcome.stored_statements,
        keeps_lock=keeps_lock,
        by=actor,
    )


def note_wake(tx: Transaction, run_id: str) -> None:
    """What it is about to wait for may have come already."""
    tx.execute(_update(run_id, wake_pending=True))


def is_in_use(sql: Sql, run_id: str) -> bool:
    """Whether a worker has the run or one of its children."""
    return bool(
        sql.value(
            "SELECT true FROM runs WHERE :id IN (id, parent_id) AND worker IS NOT NULL LIMIT 1",
            id=run_id,
        )
    )


def grant_attempts(tx: Transaction, run_id: str, most: int) -> None:
    tx.execute(_update(run_id, max_attempts=most))


def renew_allowances(tx: Transaction, run_id: str, attempts: int, time: timedelta) -> None:
    more = {"max_attempts": runs.c.attempts + attempts, "time_left": time}
    tx.execute(_update(run_id, retry=runs.c.retry + 1, attempt_open=False, **more))


def start_afresh(tx: Transaction, run_id: str, version: Version, lane: str) -> None:
    """Steps of earlier retries stay on the record, but the run no longer resumes from them."""
    tx.execute(
        _update(
            run_id,
            first_retry=runs.c.retry,
            version=version.number,
            lane=lane,
            priority=version.job.priority,
            catalogue=None,
            spent_tokens=0,
            spent_cost=0,
            writes_made=0,
            write_held=False,
        )
    )


def set_output(tx: Transaction, run_id: str, output: Any) -> None:
    tx.execute(_update(run_id, output=output))


def set_reused(sql: Sql, run_id: str, reused: str | None) -> None:
    sql.execute(_update(run_id, reused=reused))


def set_replaces(tx: Transaction, run_id: str, count: int) -> None:
    tx.execute(_update(run_id, replaces=count))


def set_pinned(tx: Transaction, run_id: str, pinned: bool) -> None:
    tx.execute(_update(run_id, pinned=pinned))


def _update(run_id: str, **values: Any) -> sa.Update:
    return sa.update(runs).where(runs.c.id == run_id).values(values)


_IS_SETTLED = sa.select(writes.c.state != const("pending")).where(writes.c.id == runs.c.waits_for)
_FREE_TO_RESUME = (
    sa.select(*COLUMNS)
    .where(
        in_state("waiting"),
        sa.case(
            (runs.c.reason == const("unknown_write"), _IS_SETTLED.scalar_subquery()),
            (runs.c.reason == const("halted"), ~IS_HALTED),
            else_=runs.c.wake_pending | (runs.c.ready_at <= NOW),
        ),
    )
    .order_by(runs.c.parent_id.nulls_first(), runs.c.created_at)
    .limit(param("most"))
)


def free_to_resume(sql: Sql, limit: int | None, **having: str) -> list[Run]:
    """Waiting runs whose reason to wait has gone, oldest first. Filter by `id` or `parent_id`."""
    query = _FREE_TO_RESUME.filter_by(**having) if having else _FREE_TO_RESUME
    return sql.rows(Run, query, most=limit)
