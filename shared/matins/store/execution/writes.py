"""Write intents, recorded before the call, and the keys that they reserve across runs."""

import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from matins.store.database import Sql, Transaction, as_json
from matins.store.execution import leases
from matins.store.execution.runs import Run

Policy = Literal["resend", "reconcile", "ask"]
# `refused` is the skill's own word that it did not happen. `void` is a read-back's or a person's,
# and leaves the run free to make the call again.
State = Literal["pending", "done", "unchanged", "refused", "void"]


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

    def sent_by(self, run: Run) -> bool:
        return (self.sender_run, self.sender_epoch) == (run.id, run.epoch)


# A call is in flight for as long as its sender's epoch holds. After that its outcome is unknown.
_IN_FLIGHT = """(writes.state = 'pending' AND EXISTS (
    SELECT FROM runs WHERE runs.id = writes.sender_run AND runs.epoch = writes.sender_epoch))"""
_COLUMNS = f"""id, run_id, position, job, skill, arguments, policy, key, key_ttl, state, result,
    error, tries, sender_run, sender_epoch, created_at,
    {_IN_FLIGHT} AS in_flight, deadline - now() AS until_deadline"""


def call_id(run_id: str, position: str) -> str:
    """A call's idempotency key. A UUID, since that is the one form every receiver takes."""
    return str(uuid.uuid5(uuid.UUID(run_id), position))


def get(sql: Sql, write_id: str) -> Write:
    (write,) = sql.rows(Write, f"SELECT {_COLUMNS} FROM writes WHERE id = %(id)s", id=write_id)
    return write


def of_run(sql: Sql, run_id: str) -> list[Write]:
    return sql.rows(
        Write, f"SELECT {_COLUMNS} FROM writes WHERE run_id = %(id)s ORDER BY created_at", id=run_id
    )


def holding_key(sql: Sql, job: str, skill: str, key: str) -> Write | None:
    return sql.row(
        Write,
        f"""SELECT {_COLUMNS} FROM writes
            WHERE reserved AND job = %(job)s AND key = %(key)s AND skill = %(skill)s
            AND coalesce(settled_at + key_ttl >= now(), true)""",
        job=job,
        skill=skill,
        key=key,
    )


def unknown_in_family(sql: Sql, run_id: str) -> list[Write]:
    """Of this run, and of its children."""
    return sql.rows(
        Write,
        f"""SELECT {_COLUMNS} FROM writes
            WHERE settled_at IS NULL AND state = 'pending' AND NOT {_IN_FLIGHT}
            AND (SELECT %(id)s IN (id, parent_id) FROM runs WHERE id = run_id)
            ORDER BY created_at""",
        id=run_id,
    )


def unknown(sql: Sql, run_ids: list[str] | None = None) -> list[Write]:
    """Of these runs, or of any."""
    scope = "settled_at IS NULL" if run_ids is None else "run_id = ANY(%(ids)s::uuid[])"
    return sql.rows(
        Write,
        f"""SELECT {_COLUMNS} FROM writes
            WHERE {scope} AND state = 'pending' AND NOT {_IN_FLIGHT}""",
        ids=run_ids,
    )


def intend(tx: Transaction, run: Run, new: NewWrite, timeout: timedelta) -> Write:
    """Record the intent. Returns it, or else the write that already holds its key.

    Like `take_over`, it goes in a transaction that has checked the epoch with `leases.require`.
    """
    params: dict[str, Any] = vars(new) | {
        "id": call_id(run.id, new.position),
        "job": run.job,
        "arguments": as_json(new.arguments),
    }
    if new.key is not None:
        tx.serialize("key", run.job, new.skill, new.key)
        same_key = "reserved AND job = %(job)s AND key = %(key)s AND skill = %(skill)s"
        tx.execute(
            f"UPDATE writes SET reserved = false WHERE {same_key} AND settled_at + key_ttl < now()",
            **params,
        )
        holder = tx.row(Write, f"SELECT {_COLUMNS} FROM writes WHERE {same_key}", **params)
        if holder and holder.id != params["id"]:
            return holder
    intent = tx.row(
        Write,
        f"""INSERT INTO writes (id, run_id, position, job, skill, arguments, policy, key, key_ttl,
                                reserved, state, sender_run, sender_epoch, deadline)
            VALUES (%(id)s, %(run_id)s, %(position)s, %(job)s, %(skill)s, %(arguments)s,
                    %(policy)s, %(key)s, %(key_ttl)s, %(key)s::text IS NOT NULL, 'pending',
                    %(run_id)s, %(epoch)s, clock_timestamp() + %(timeout)s)
            ON CONFLICT (id) DO UPDATE SET
                state = 'pending', error = NULL, settled_at = NULL, policy = excluded.policy,
                key = excluded.key, reserved = excluded.reserved, deadline = excluded.deadline,
                sender_run = excluded.sender_run, sender_epoch = excluded.sender_epoch
            WHERE writes.state = 'void' OR writes.state = 'pending'
                AND (writes.sender_run, writes.sender_epoch) = (%(run_id)s, %(epoch)s)
            RETURNING {_COLUMNS}""",
        **params,
        run_id=run.id,
        epoch=run.epoch,
        timeout=timeout,
    )
    return intent or get(tx, params["id"])


def take_over(tx: Transaction, run: Run, write: Write, timeout: timedelta) -> Write | None:
    """Become the one who settles an unknown write. None if someone got there first."""
    return tx.row(
        Write,
        f"""UPDATE writes SET sender_run = %(run_id)s, sender_epoch = %(epoch)s,
                tries = %(tries)s + 1,
                deadline = greatest(deadline, clock_timestamp() + %(timeout)s)
            WHERE id = %(id)s AND state = 'pending'
            AND (sender_run, sender_epoch)
                IN ((%(last_run)s, %(last_epoch)s), (%(run_id)s, %(epoch)s))
            RETURNING {_COLUMNS}""",
        id=write.id,
        tries=write.tries,
        last_run=write.sender_run,
        last_epoch=write.sender_epoch,
        run_id=run.id,
        epoch=run.epoch,
        timeout=timeout,
    )


def settle(
    sql: Sql, write: Write, state: State, *, result: Any = None, error: str | None = None
) -> Write:
    """Record what is known of a pending write, and return it as it now stands.

    This is the one change that is not fenced by the epoch. "It happened" is true whoever says it
    and however late. Anything else counts only if nobody has taken the write over since.
    """
    settled = sql.row(
        Write,
        f"""UPDATE writes SET state = %(state)s, result = %(result)s, error = %(error)s,
                reserved = reserved AND %(state)s IN ('pending', 'done', 'unchanged'),
                settled_at = CASE WHEN %(state)s <> 'pending' THEN now() END
            WHERE id = %(id)s AND state = 'pending' AND (%(state)s IN ('done', 'unchanged')
                OR (sender_run, sender_epoch) = (%(sender_run)s, %(sender_epoch)s))
            RETURNING {_COLUMNS}""",
        id=write.id,
        sender_run=write.sender_run,
        sender_epoch=write.sender_epoch,
        state=state,
        result=as_json(result),
        error=error,
    )
    return settled or get(sql, write.id)


def reset_tries(sql: Sql, write: Write) -> None:
    sql.execute("UPDATE writes SET tries = 0 WHERE id = %(id)s", id=write.id)


def forget(tx: Transaction, run: Run, keys: list[str]) -> None:
    """An unsettled write keeps its key: freeing it would allow a blind repeat."""
    leases.require(tx, run)
    tx.execute(
        """UPDATE writes SET reserved = false
           WHERE reserved AND job = %(job)s AND key = ANY(%(keys)s) AND state <> 'pending'""",
        job=run.job,
        keys=keys,
    )
