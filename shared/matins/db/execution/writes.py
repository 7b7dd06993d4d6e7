"""Write intents, recorded before the call, and the keys that they reserve across runs."""

import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import INTERVAL
from sqlalchemy.dialects.postgresql import insert as upsert

from matins.db.database import Sql, Transaction
from matins.db.execution.runs import Run
from matins.db.expressions import (
    CLOCK,
    NOW,
    columns_of,
    condition,
    const,
    field_names,
    param,
    params_for,
)
from matins.db.tables import runs, writes

Policy = Literal["resend", "reconcile", "ask"]
# `refused` is the skill's own word that it did not happen. `void` is a read-back's or a person's,
# and leaves the run free to make the call again. `failed` is a script that may have done a part.
State = Literal["pending", "done", "unchanged", "refused", "failed", "void"]


@dataclass(frozen=True)
class NewWrite:
    position: str
    skill: str
    arguments: dict[str, Any]
    policy: Policy
    key: str | None
    key_ttl: timedelta


@dataclass(frozen=True)
class Write(NewWrite):
    id: str
    run_id: str
    job: str
    state: State
    result: Any
    error: str | None
    tries: int
    sender_run: str
    sender_epoch: int
    in_flight: bool
    until_deadline: timedelta
    created_at: datetime
    by_hand: bool  # An operator has said that it happened, and what its result is.
    sends: int

    def sent_by(self, run: Run) -> bool:
        return (self.sender_run, self.sender_epoch) == (run.id, run.epoch)


# A call is in flight for as long as its sender's epoch holds. After that its outcome is unknown.
_IN_FLIGHT = condition(
    """(writes.state = 'pending' AND EXISTS (
        SELECT FROM runs WHERE runs.id = writes.sender_run AND runs.epoch = writes.sender_epoch))"""
)
_COLUMNS = [
    *columns_of(writes, Write),
    _IN_FLIGHT.label("in_flight"),
    (writes.c.deadline - NOW).label("until_deadline"),
]
_WRITES = sa.select(*_COLUMNS)
_PENDING = writes.c.state == const("pending")
_UNKNOWN = _WRITES.where(_PENDING, ~_IN_FLIGHT)
_SAME_KEY = sa.and_(
    writes.c.reserved, *(writes.c[name] == param(f"its_{name}") for name in ("job", "skill", "key"))
)
_KEY_EXPIRED = writes.c.settled_at + writes.c.key_ttl < NOW


def _sent_by(run_id: object, epoch: object) -> sa.ColumnElement[bool]:
    return (writes.c.sender_run == run_id) & (writes.c.sender_epoch == epoch)


def call_id(run_id: str, position: str) -> str:
    """A call's idempotency key. A UUID, since that is the one form every receiver takes."""
    return str(uuid.uuid5(uuid.UUID(run_id), position))


def get(sql: Sql, write_id: str) -> Write:
    return sql.one(Write, _WRITES.where(writes.c.id == write_id))


def of_run(sql: Sql, run_id: str) -> list[Write]:
    return sql.rows(Write, _WRITES.where(writes.c.run_id == run_id).order_by(writes.c.created_at))


_HOLDER = _WRITES.where(_SAME_KEY, _KEY_EXPIRED.is_not(True))
_FREE_EXPIRED_KEY = sa.update(writes).where(_SAME_KEY, _KEY_EXPIRED).values(reserved=False)


def holding_key(sql: Sql, job: str, skill: str, key: str) -> Write | None:
    return sql.row(Write, _HOLDER, its_job=job, its_skill=skill, its_key=key)


def by_hand_in_family(sql: Sql, run_id: str) -> list[Write]:
    family = sa.select(runs.c.id).where((runs.c.id == run_id) | (runs.c.parent_id == run_id))
    query = _WRITES.where(writes.c.by_hand, writes.c.run_id.in_(family))
    return sql.rows(Write, query.order_by(writes.c.created_at))


def unknown_in_family(sql: Sql, run_id: str) -> list[Write]:
    """Of this run, and of its children."""
    related = sa.select((runs.c.id == run_id) | (runs.c.parent_id == run_id))
    query = _UNKNOWN.where(
        writes.c.settled_at.is_(None), related.where(runs.c.id == writes.c.run_id).scalar_subquery()
    )
    return sql.rows(Write, query.order_by(writes.c.created_at))


def unknown(sql: Sql, run_ids: list[str] | None = None) -> list[Write]:
    """Of these runs, or of any."""
    scope = writes.c.settled_at.is_(None) if run_ids is None else writes.c.run_id.in_(run_ids)
    return sql.rows(Write, _UNKNOWN.where(scope))


def _intend() -> sa.Executable:
    sender = ("sender_run", "sender_epoch")
    new = params_for(writes, [*field_names(NewWrite), "id", "run_id", "job", "reserved", *sender])
    statement = upsert(writes).values(
        **new, state=const("pending"), deadline=CLOCK + param("timeout", INTERVAL)
    )
    again = statement.excluded
    renewed = ("state", "error", "settled_at", "policy", "key", "reserved", "deadline", *sender)
    return statement.on_conflict_do_update(
        index_elements=[writes.c.id],
        set_={name: again[name] for name in renewed}
        | {"sends": writes.c.sends + (writes.c.state == const("void")).cast(sa.Integer)},
        where=(writes.c.state == const("void")) | (_PENDING & _sent_by(*again[sender])),
    ).returning(*_COLUMNS)


_INTEND = _intend()


def intend(tx: Transaction, run: Run, new: NewWrite, timeout: timedelta) -> Write:
    """Record the intent. Returns it, or else the write that already holds its key.

    Like `take_over`, it goes in a transaction that has checked the epoch.
    """
    id = call_id(run.id, new.position)
    if new.key is not None:
        tx.serialize("key", run.job, new.skill, new.key)
        tx.execute(_FREE_EXPIRED_KEY, its_job=run.job, its_skill=new.skill, its_key=new.key)
        if (holder := holding_key(tx, run.job, new.skill, new.key)) and holder.id != id:
            return holder
    own = {"id": id, "run_id": run.id, "job": run.job, "reserved": new.key is not None}
    sender = {"sender_run": run.id, "sender_epoch": run.epoch}
    return tx.row(Write, _INTEND, **vars(new), **own, **sender, timeout=timeout) or get(tx, id)


def take_over(tx: Transaction, run: Run, write: Write, timeout: timedelta) -> Write | None:
    """Become the one who settles an unknown write. None if someone got there first."""
    last, own = (write.sender_run, write.sender_epoch), (run.id, run.epoch)
    return tx.row(
        Write,
        sa.update(writes)
        .where(writes.c.id == write.id, _PENDING, _sent_by(*last) | _sent_by(*own))
        .values(
            sender_run=run.id,
            sender_epoch=run.epoch,
            tries=write.tries + 1,
            sends=write.sends + (write.policy == "resend"),
            deadline=sa.func.greatest(writes.c.deadline, CLOCK + sa.literal(timeout, INTERVAL)),
        )
        .returning(*_COLUMNS),
    )


_SETTLE = (
    sa.update(writes)
    .where(writes.c.id == param("write_id"), _PENDING)
    .where(param("happened", sa.Boolean) | _sent_by(param("by"), param("epoch")))
    .values(
        **params_for(writes, ("state", "result", "error")),
        reserved=writes.c.reserved & param("keeps_key", sa.Boolean),
        settled_at=sa.case((param("state", sa.Text) != const("pending"), NOW)),
    )
)


def settle(
    sql: Sql, write: Write, state: State, *, result: Any = None, error: str | None = None
) -> Write:
    """`report`, and then the write as it now stands."""
    report(sql, write, state, result, error)
    return get(sql, write.id)


def report(sql: Sql, write: Write, state: State, result: Any, error: str | None) -> None:
    """Record what is known of a pending write.

    This is the one change that is not fenced by the epoch. "It happened" is true whoever says it
    and however late. Anything else counts only if nobody has taken the write over since.
    """
    happened = state in ("done", "unchanged")
    sql.execute(
        _SETTLE,
        write_id=write.id,
        by=write.sender_run,
        epoch=write.sender_epoch,
        happened=happened,
        keeps_key=happened or state == "pending",
        state=state,
        result=result,
        error=error,
    )


def give_result(sql: Sql, write: Write, result: Any) -> None:
    sql.execute(
        sa.update(writes).where(writes.c.id == write.id).values(result=result, by_hand=True)
    )


def reset_tries(sql: Sql, write: Write) -> None:
    sql.execute("UPDATE writes SET tries = 0 WHERE id = :id", id=write.id)


def forget(sql: Sql, job: str, keys: list[str], *, by_call: str) -> None:
    """An unsettled write keeps its key, and so does the caller's own, or it could be repeated."""
    held = sa.update(writes).where(writes.c.reserved, writes.c.job == job, writes.c.key.in_(keys))
    sql.execute(held.where(~_PENDING, writes.c.id != by_call).values(reserved=False))
