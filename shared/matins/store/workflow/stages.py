"""Stages: one row for each go at each step."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any, Literal

from matins.runs.outcome import Outcome
from matins.store.database import Sql, Transaction, as_json
from matins.store.execution.runs import Run

# `stopped` means that the run ended first.
State = Literal["running", "done", "skipped", "failed", "stopped"]


@dataclass(frozen=True)
class Stage:
    """The migration describes the less obvious columns."""

    id: str
    first_round: int
    round: int
    step: str
    lap: int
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
        """Where its calls go in the journal. So each lap has write keys of its own."""
        return self.step if self.lap == 1 else f"{self.step}@{self.lap}"

    @property
    def seconds(self) -> float | None:
        if self.finished_at is None:
            return None
        return round((self.finished_at - self.started_at).total_seconds(), 3)


_COLUMNS = ", ".join(f"stages.{field.name}" for field in fields(Stage))


def of_run(sql: Sql, run_id: str) -> list[Stage]:
    return sql.rows(
        Stage, f"SELECT {_COLUMNS} FROM stages WHERE run_id = %(id)s ORDER BY started_at", id=run_id
    )


def get(sql: Sql, ids: Sequence[str]) -> list[Stage]:
    return sql.rows(
        Stage,
        f"SELECT {_COLUMNS} FROM stages WHERE id = ANY(%(ids)s::uuid[]) ORDER BY started_at",
        ids=list(ids),
    )


def begin(
    tx: Transaction, run: Run, id: str, step: str, lap: int, kind: str, feedback: Any
) -> Stage:
    """Or take it up again, if it has failed or was stopped."""
    (stage,) = tx.rows(
        Stage,
        f"""INSERT INTO stages (id, run_id, first_round, round, step, lap, kind, feedback)
            VALUES (%(id)s, %(run_id)s, %(first_round)s, %(round)s, %(step)s, %(lap)s, %(kind)s,
                    %(feedback)s)
            ON CONFLICT (id) DO UPDATE SET state = 'running', round = excluded.round,
                verdict = NULL, reason = NULL, summary = NULL, details = NULL, output = NULL,
                fatal = false, finished_at = NULL
            RETURNING {_COLUMNS}""",
        id=id,
        run_id=run.id,
        first_round=run.first_round,
        round=run.round,
        step=step,
        lap=lap,
        kind=kind,
        feedback=as_json(feedback),
    )
    return stage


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
    (spread,) = tx.rows(
        Stage,
        f"""UPDATE stages SET total = %(total)s, sees = %(sees)s::uuid[], stops = %(stops)s,
                              cap = %(cap)s, attempts = %(attempts)s, time_limit = %(time_limit)s
            WHERE id = %(id)s RETURNING {_COLUMNS}""",
        id=stage.id,
        total=total,
        sees=sees,
        stops=stops,
        cap=cap,
        attempts=attempts,
        time_limit=time_limit,
    )
    return spread


def close(tx: Transaction, ids: Sequence[str]) -> None:
    """No more of their items start."""
    tx.execute("UPDATE stages SET cap = 0 WHERE id = ANY(%(ids)s::uuid[])", ids=list(ids))


def finish(tx: Transaction, stage: Stage, state: State, outcome: Outcome) -> Stage:
    (finished,) = tx.rows(
        Stage,
        f"""UPDATE stages SET state = %(ended)s, verdict = %(verdict)s, reason = %(reason)s,
                summary = %(headline)s, details = %(details)s, output = %(output)s,
                fatal = %(fatal)s, cap = 0, finished_at = clock_timestamp()
            WHERE id = %(id)s RETURNING {_COLUMNS}""",
        **vars(outcome) | {"output": as_json(outcome.output)},
        id=stage.id,
        ended=state,
    )
    return finished


def supersede(tx: Transaction, ids: Sequence[str], sent_back: str | None) -> list[Stage]:
    return tx.rows(
        Stage,
        f"""UPDATE stages SET superseded = true,
                              sent_back = coalesce(id = %(sent_back)s::uuid, false)
            WHERE id = ANY(%(ids)s::uuid[]) RETURNING {_COLUMNS}""",
        ids=list(ids),
        sent_back=sent_back,
    )


def stop(tx: Transaction, run_id: str, ids: Sequence[str] | None = None) -> list[Stage]:
    """Those of these stages, or of all, that were still running."""
    return tx.rows(
        Stage,
        f"""UPDATE stages SET state = 'stopped', cap = 0, finished_at = clock_timestamp()
            WHERE run_id = %(run_id)s AND state = 'running'
            AND coalesce(id = ANY(%(ids)s::uuid[]), true) RETURNING {_COLUMNS}""",
        run_id=run_id,
        ids=None if ids is None else list(ids),
    )
