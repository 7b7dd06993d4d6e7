"""The journal: one row for each model call and each skill call, addressed by its position."""

import heapq
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import INTERVAL
from sqlalchemy.dialects.postgresql import insert as upsert

from matins.db.database import Sql
from matins.db.execution.leases import LIVE_STATE, STILL_CLAIMED, fence
from matins.db.execution.runs import Run
from matins.db.execution.spend import Account
from matins.db.expressions import CLOCK, columns_of, const, field_names, param, params_for
from matins.db.tables import runs, steps

# A `call` is a tool call that was refused before it reached any skill, or an agent function that
# ended badly. `external` is the end of outside work, and a `value` is from `ctx.step`.
Kind = Literal["model", "read", "write", "memory", "call", "external", "value"]
NOT_CALLS = ("model", "value")
Status = Literal["ok", "error", "unchanged", "duplicate"]


@dataclass(frozen=True, kw_only=True)
class NewStep:
    kind: Kind
    name: str
    status: Status = "ok"
    arguments: Any = None
    result: Any = None
    error: str | None = None
    key: str | None = None
    tokens: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0  # Of the input.
    output_tokens: int = 0
    cost: float = 0
    estimated: bool = False  # The provider reported no usage.

    @property
    def is_fresh_write(self) -> bool:
        """It changed something: it was no duplicate, no error and not `Unchanged`."""
        return (self.kind, self.status) == ("write", "ok")

    @property
    def is_message(self) -> bool:
        """It was queued by the built-in `notify`, and not by a skill of that name."""
        return self.name == "notify" and isinstance(self.result, dict) and "queued" in self.result

    @property
    def as_told(self) -> Any:
        """The result of a tool call, as a model gets it."""
        match self.status:
            case "error":
                return {"error": self.error} | (self.result or {})
            case "duplicate":
                note = "This was already done, so it was not done again."
                return {"duplicate": True, "note": note, "result": self.result}
            case "unchanged":
                return {"unchanged": True, "result": self.result}
        return self.result

    @property
    def failed_partway(self) -> bool:
        """A write that ran, and may have done part of its work. No other error has a result."""
        return (self.kind, self.status) == ("write", "error") and self.result is not None


@dataclass(frozen=True, kw_only=True)
class Step(NewStep):
    position: str
    attempt: int
    retry: int
    worker: str
    started_at: datetime
    finished_at: datetime

    @property
    def round(self) -> int:
        """`retry`, as a run's JSON and `matins.testing` name it."""
        return self.retry


_COLUMNS = columns_of(steps, Step)
_GIVEN = [*field_names(NewStep), "position"]
_SUMMED = ("tokens", "input_tokens", "cached_tokens", "output_tokens", "cost")


def _save_account() -> sa.Update:
    """Each figure is absolute, so that sending it twice charges it once."""
    changes: dict[str, sa.ColumnElement[Any]] = {}
    for unit in ("tokens", "cost"):
        given = params_for(runs, (f"held_{unit}", f"risked_{unit}", f"unbooked_{unit}"))
        spent, before = runs.c[f"spent_{unit}"], runs.c[f"unbooked_{unit}"]
        unbooked = sa.func.greatest(given[before.key], before)
        changes |= given | {before.key: unbooked, spent.key: spent + (unbooked - before)}
    catalogue = sa.func.coalesce(runs.c.catalogue, param("catalogue", sa.Text))
    update = sa.update(runs).where(STILL_CLAIMED).values(**changes, catalogue=catalogue)
    return update.returning(LIVE_STATE)


def _save_account_and_step() -> sa.Update:
    row = params_for(steps, _GIVEN, "step_") | {
        "run_id": runs.c.id,
        "attempt": runs.c.attempts,
        "retry": runs.c.retry,
        "worker": runs.c.worker,
        "started_at": CLOCK - param("took", INTERVAL),
        "finished_at": CLOCK,
    }
    fenced = sa.select(*row.values()).where(STILL_CLAIMED).with_for_update(key_share=True)
    partway = (steps.c.status == const("error")) & steps.c.result.is_not(None)
    wrote = (steps.c.kind == const("write")) & ((steps.c.status == const("ok")) | partway)
    added = (
        upsert(steps)
        .from_select(list(row), fenced)
        .on_conflict_do_nothing()
        .returning(*steps.c[_SUMMED], wrote.cast(sa.Integer).label("writes_made"))
        .cte("added")
    )
    more = {
        part.key: runs.c[part.key] + sa.func.coalesce(sa.select(part).scalar_subquery(), const(0))
        for part in added.c
    }
    # An agent function's other calls can end while its write is still on its way.
    still_held = runs.c.write_held & (row["kind"] != const("write"))
    return _SAVE_ACCOUNT.values(**more, write_held=still_held)


_SAVE_ACCOUNT = _save_account()
_SAVE_ACCOUNT_AND_STEP = _save_account_and_step()


def save(
    sql: Sql, run: Run, account: Account, catalogue: str | None, step: Step | None = None
) -> str | None:
    """Store how far a claim has got, in one fenced statement that is safe to send again.

    Returns what `leases.state_of` would, or None if the claim is over.
    """
    params = fence(run) | account.columns() | {"catalogue": catalogue}
    if step:
        params |= {f"step_{name}": getattr(step, name) for name in _GIVEN}
        params["took"] = step.finished_at - step.started_at
    state: str | None = sql.value(_SAVE_ACCOUNT_AND_STEP if step else _SAVE_ACCOUNT, **params)
    return state


_OF_RUN = sa.select(*_COLUMNS).where(steps.c.run_id == param("id")).order_by(steps.c.finished_at)


def of_run(sql: Sql, run_id: str) -> list[Step]:
    return in_call_order(sql.rows(Step, _OF_RUN, id=run_id))


def count_and_last(sql: Sql, run_id: str) -> tuple[int, str | None]:
    """How many steps a run and its children have recorded, and the name of the latest."""
    return sql.one(
        lambda count, name: (count, name),
        """SELECT count(*), (array_agg(name ORDER BY finished_at DESC))[1] AS name FROM steps
           WHERE run_id IN (SELECT id FROM runs WHERE id = :id OR parent_id = :id)""",
        id=run_id,
    )


def set_result(sql: Sql, run_id: str, position: str, result: Any) -> None:
    step = sa.update(steps).where(steps.c.run_id == run_id, steps.c.position == position)
    sql.execute(step.values(result=result))


def step_of(position: str) -> str:
    """The id of the job's step that made the call."""
    return re.split(r"[@/]", position.rpartition(":")[2])[0]


def in_call_order(journal: Iterable[Step]) -> list[Step]:
    """Reads that ran side by side are recorded as they end, which must change no result."""
    turns: dict[str, int] = {}

    def place(step: Step) -> tuple[int, int]:
        turn, _, number = step.position.partition(".")
        return turns.setdefault(turn, len(turns)), int(number or 0)

    return sorted(journal, key=place)


def interleaved(*journals: Iterable[Step]) -> list[Step]:
    """Several runs' steps by their times, each run's in its own order."""
    return list(heapq.merge(*journals, key=lambda step: step.finished_at))


def calls_of_children(sql: Sql, parent_id: str) -> list[Step]:
    """Those that succeeded, in any retry. Only each skill's last one has its result."""
    children = sa.select(runs.c.id).where(runs.c.parent_id == parent_id)
    turn = (steps.c.run_id, sa.func.split_part(steps.c.position, ".", 1))
    calls = (
        sa.select(*_COLUMNS, sa.func.min(steps.c.finished_at).over(partition_by=turn).label("at"))
        .where(
            steps.c.kind.not_in(NOT_CALLS), steps.c.status != "error", steps.c.run_id.in_(children)
        )
        .subquery()
        .c
    )
    call_order = (calls.at, sa.func.length(calls.position), calls.position)
    later = sa.func.lead(1).over(partition_by=calls.name, order_by=call_order)
    kept = {name: calls[name] for name in field_names(Step)} | {
        "result": sa.case((later.is_(None) | (calls.name == "notify"), calls.result)).label(
            "result"
        ),
        "arguments": sa.case((calls.kind == "memory", calls.arguments)).label("arguments"),
    }
    return sql.rows(Step, sa.select(*kept.values()).order_by(*call_order))


@dataclass(frozen=True)
class WriteCall:
    name: str
    arguments: Any
    status: Status
    error: str | None
    total: int  # How many there are, listed or not.


def first_writes(sql: Sql, run_id: str, limit: int) -> list[WriteCall]:
    """A run's and its children's, but for the messages that it sent itself."""
    return sql.rows(
        WriteCall,
        """SELECT name, arguments, status, error, count(*) OVER () AS total FROM steps
           WHERE kind = 'write' AND (name <> 'notify' OR result -> 'queued' IS NULL)
           AND run_id IN (SELECT id FROM runs WHERE id = :id OR parent_id = :id)
           ORDER BY finished_at LIMIT :limit""",
        id=run_id,
        limit=limit,
    )
