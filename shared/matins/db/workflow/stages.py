"""Stages: one row for each iteration of each step."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert as upsert

from matins.db.database import Sql, Transaction
from matins.db.execution.runs import Run
from matins.db.expressions import (
    CLOCK,
    columns_of,
    params_for,
)
from matins.db.tables import stages
from matins.outcome import PARTIAL, Outcome

# `stopped` means that the run ended first, or that it waits to be tried again.
State = Literal["running", "done", "skipped", "failed", "stopped"]


@dataclass(frozen=True)
class Stage:
    """The migration describes the less obvious columns."""

    id: str
    first_retry: int
    retry: int
    step: str
    iteration: int
    kind: str
    feedback: dict[str, Any] | None
    state: State
    superseded: bool
    sent_back: bool
    total: int | None
    sees: list[str] | None
    stops: bool
    verdict: str | None
    reason: str | None
    summary: str | None
    details: str | None
    output: Any
    fatal: bool
    started_at: datetime
    finished_at: datetime | None

    @property
    def scope(self) -> str:
        """Where its calls go in the journal. So each iteration has write keys of its own."""
        return self.step if self.iteration == 1 else f"{self.step}@{self.iteration}"

    @property
    def has_ended(self) -> bool:
        return self.state in ("done", "skipped", "failed")

    @property
    def fell_short(self) -> bool:
        return self.state == "failed" or self.reason == PARTIAL

    def made_call(self, position: str) -> bool:
        fresh_start = f"round{self.first_retry}:" if self.first_retry else ""
        return position.startswith(f"{fresh_start}{self.scope}/")

    @property
    def seconds(self) -> float | None:
        if self.finished_at is None:
            return None
        return round((self.finished_at - self.started_at).total_seconds(), 3)


_COLUMNS = columns_of(stages, Stage)
_STAGES = sa.select(*_COLUMNS).order_by(stages.c.started_at)
_CHANGE = sa.update(stages).returning(*_COLUMNS)
_ENDING = ("verdict", "reason", "details", "output", "fatal")


def of_run(sql: Sql, run_id: str) -> list[Stage]:
    return sql.rows(Stage, _STAGES.where(stages.c.run_id == run_id))


def get(sql: Sql, ids: Sequence[str]) -> list[Stage]:
    return sql.rows(Stage, _STAGES.where(stages.c.id.in_(ids)))


def _begin() -> sa.Executable:
    given = ("id", "run_id", "first_retry", "retry", "step", "iteration", "kind", "feedback")
    new = upsert(stages).values(params_for(stages, given))
    reset = ("state", "retry", "summary", "statements", *_ENDING, "finished_at")
    again = {name: new.excluded[name] for name in reset}
    return new.on_conflict_do_update(index_elements=["id"], set_=again).returning(*_COLUMNS)


_BEGIN = _begin()


def begin(
    tx: Transaction, run: Run, id: str, step: str, iteration: int, kind: str, feedback: Any
) -> Stage:
    """Or take it up again, if it has failed or was stopped."""
    of_run = {"run_id": run.id, "first_retry": run.first_retry, "retry": run.retry}
    own = {"id": id, "step": step, "iteration": iteration, "kind": kind, "feedback": feedback}
    return tx.one(Stage, _BEGIN, **of_run, **own)


def spread(
    tx: Transaction,
    stage: Stage,
    *,
    total: int,
    sees: list[str],
    stops: bool,
    cap: int,
    attempts: int,
    time_limit: timedelta,
) -> Stage:
    change = _CHANGE.values(
        total=total, sees=sees, stops=stops, cap=cap, attempts=attempts, time_limit=time_limit
    )
    return tx.one(Stage, change.where(stages.c.id == stage.id))


def close(tx: Transaction, ids: Sequence[str]) -> None:
    """No more of their items start."""
    tx.execute(sa.update(stages).where(stages.c.id.in_(ids)).values(cap=0))


def finish(tx: Transaction, stage: Stage, state: State, outcome: Outcome) -> Stage:
    ending = {name: getattr(outcome, name) for name in _ENDING}
    change = _CHANGE.values(
        **ending,
        statements=outcome.stored_statements,
        state=state,
        summary=outcome.headline,
        cap=0,
        finished_at=CLOCK,
    )
    return tx.one(Stage, change.where(stages.c.id == stage.id))


def set_output(tx: Transaction, stage: Stage, output: Any) -> None:
    tx.execute(sa.update(stages).where(stages.c.id == stage.id).values(output=output))


def reopen(tx: Transaction, ids: Sequence[str]) -> None:
    tx.execute(sa.update(stages).where(stages.c.id.in_(ids)).values(state="stopped"))


def supersede(tx: Transaction, ids: Sequence[str], sent_back: str | None) -> list[Stage]:
    change = _CHANGE.values(superseded=True, sent_back=stages.c.id == sent_back)
    return tx.rows(Stage, change.where(stages.c.id.in_(ids)))


def stop(tx: Transaction, run_id: str, ids: Sequence[str] | None = None) -> list[Stage]:
    """Those of these stages, or of all, that were still running."""
    running = _CHANGE.where(stages.c.run_id == run_id, stages.c.state == "running")
    if ids is not None:
        running = running.where(stages.c.id.in_(ids))
    return tx.rows(Stage, running.values(state="stopped", cap=0, finished_at=CLOCK))


@dataclass(frozen=True)
class Stating:
    """What an agent step, or one item of it, has said of findings."""

    step: str
    state: State
    total: int | None
    statements: list[dict[str, Any]] | None
    started_at: datetime


def stated_by_agents(sql: Sql, run: Run) -> list[Stating]:
    return sql.rows(
        Stating,
        """SELECT step, s.state, total, coalesce(child.statements, s.statements) AS statements,
                  s.started_at
           FROM stages s LEFT JOIN items ON stage_id = s.id
           LEFT JOIN runs child ON child.id = items.run_id
           WHERE s.run_id = :id AND s.first_round = :first_retry
           AND kind = 'agent' AND NOT superseded ORDER BY s.started_at, number""",
        id=run.id,
        first_retry=run.first_retry,
    )
