"""The task table: making a run, finding it, and changing its state."""

import re
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any

from matins.errors import MatinsError
from matins.runs.outcome import Outcome, State, Verdict
from matins.store.database import Sql, Transaction, as_json


@dataclass(frozen=True)
class Ready:
    """A run to publish once the transaction that readied it has committed."""

    id: str
    lane: str


@dataclass(frozen=True)
class NewRun:
    id: str
    job: str
    version: int
    key: str
    trigger: str
    slot: datetime | None
    input: Any
    lane: str
    trace_id: str
    missed_slots: int | None
    state: State
    reason: str | None
    headline: str | None
    lock_name: str | None
    has_turn: bool
    max_attempts: int
    time_left: timedelta


@dataclass(frozen=True)
class Run(NewRun):
    """A row of `runs`. The first migration describes the less obvious columns."""

    firings: int
    verdict: Verdict | None
    details: str | None
    waits_for: str | None
    epoch: int
    worker: str | None
    claimed_at: datetime | None
    attempts: int
    round: int
    stalled_since: datetime | None
    tokens: int
    catalogue: str | None
    window_start: datetime | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


# Never `*`: a newer schema may have columns that this process does not know.
COLUMNS = ", ".join(f"runs.{field.name}" for field in fields(Run))
_NEW = [field.name for field in fields(NewRun)]
_REVIVED = [name for name in _NEW if name not in ("id", "job", "key", "trace_id", "missed_slots")]

_INSERT = f"""
    INSERT INTO runs ({", ".join(_NEW)}, published_at, finished_at)
    VALUES ({", ".join(f"%({name})s" for name in _NEW)},
            CASE WHEN %(has_turn)s THEN now() END,
            CASE WHEN %(state)s <> 'queued' THEN now() END)
    ON CONFLICT (job, key) DO UPDATE
    SET {", ".join(f"{name} = excluded.{name}" for name in _REVIVED)},
        published_at = excluded.published_at, finished_at = excluded.finished_at,
        firings = runs.firings + 1,
        missed_slots = greatest(runs.missed_slots, excluded.missed_slots),
        created_at = CASE WHEN excluded.state = 'skipped' THEN runs.created_at ELSE now() END
    WHERE runs.state = 'skipped'
    RETURNING {COLUMNS}"""


def insert(tx: Transaction, new: NewRun) -> Run | None:
    """Make the run, or revive a skipped one. None if its key has any other run."""
    return tx.row(Run, _INSERT, **vars(new) | {"input": as_json(new.input)})


def count_firing(tx: Transaction, job: str, key: str) -> Run:
    (run,) = tx.rows(
        Run,
        f"""UPDATE runs SET firings = firings + 1 WHERE job = %(job)s AND key = %(key)s
            RETURNING {COLUMNS}""",
        job=job,
        key=key,
    )
    return run


def backlog(sql: Sql, job: str) -> int:
    return int(
        sql.value("SELECT count(*) FROM runs WHERE job = %(job)s AND state = 'queued'", job=job)
    )


def get(sql: Sql, run_id: str, *, lock: bool = False) -> Run:
    clause = "FOR NO KEY UPDATE" if lock else ""
    (run,) = sql.rows(Run, f"SELECT {COLUMNS} FROM runs WHERE id = %(id)s {clause}", id=run_id)
    return run


def find(sql: Sql, prefix: str) -> Run:
    """The run whose id starts with `prefix`."""
    digits = prefix.strip().replace("-", "")
    found = []
    if re.fullmatch(r"[0-9a-fA-F]{4,32}", digits):
        found = sql.rows(
            Run,
            f"SELECT {COLUMNS} FROM runs WHERE id BETWEEN %(low)s AND %(high)s LIMIT 2",
            low=digits.ljust(32, "0"),
            high=digits.ljust(32, "f"),
        )
    if not found:
        raise MatinsError(f"there is no run {prefix!r}. `matins runs` lists their ids.")
    if len(found) > 1:
        raise MatinsError(f"more than one run starts with {prefix!r}. Give more of the id.")
    return found[0]


def newest(sql: Sql, job: str | None, limit: int) -> list[Run]:
    return sql.rows(
        Run,
        f"""SELECT {COLUMNS} FROM runs {"WHERE job = %(job)s" if job else ""}
            ORDER BY created_at DESC, slot DESC LIMIT %(limit)s""",
        job=job,
        limit=limit,
    )


def set_state(tx: Transaction, run_id: str, outcome: Outcome) -> None:
    """The run keeps its lock name while it is queued, or while a worker still holds it."""
    tx.execute(
        """UPDATE runs SET
               state = %(state)s, verdict = %(verdict)s, reason = %(reason)s,
               headline = %(headline)s, details = %(details)s, waits_for = %(waits_for)s,
               has_turn = has_turn AND (%(state)s = 'queued' OR worker IS NOT NULL),
               attempt_open = attempt_open AND NOT %(ends_attempt)s,
               stalled_since = CASE WHEN %(stalled)s THEN coalesce(stalled_since, now()) END,
               ready_at = now() + %(delay)s, published_at = NULL,
               finished_at = CASE WHEN %(final)s THEN now() END
           WHERE id = %(id)s""",
        id=run_id,
        final=outcome.final,
        **vars(outcome),
    )


def renew_allowances(tx: Transaction, run_id: str, attempts: int, time: timedelta) -> None:
    tx.execute(
        """UPDATE runs SET round = round + 1, attempt_open = false,
                           max_attempts = attempts + %(attempts)s, time_left = %(time)s
           WHERE id = %(id)s""",
        id=run_id,
        attempts=attempts,
        time=time,
    )


def set_catalogue(sql: Sql, run: Run, digest: str) -> None:
    sql.execute(
        "UPDATE runs SET catalogue = %(digest)s WHERE id = %(id)s AND epoch = %(epoch)s",
        id=run.id,
        epoch=run.epoch,
        digest=digest,
    )


def waiting_for_settled_writes(sql: Sql, limit: int) -> list[Run]:
    return sql.rows(
        Run,
        f"""SELECT {COLUMNS} FROM runs JOIN writes ON writes.id = runs.waits_for
            WHERE runs.state = 'waiting' AND writes.state <> 'pending' LIMIT %(limit)s""",
        limit=limit,
    )
