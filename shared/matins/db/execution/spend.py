"""What is spent and held against each limit.

A call touches only its own run's row. When the claim ends, its spend goes to the job's minute.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import array

from matins.db.database import Sql, Transaction
from matins.db.execution.leases import LIVE_STATE, STILL_CLAIMED, LeaseLost, fence
from matins.db.execution.runs import Run
from matins.db.expressions import const, param
from matins.db.tables import jobs, runs, spend


@dataclass(frozen=True)
class Amount:
    tokens: int = 0
    cost: float = 0

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.tokens + other.tokens, self.cost + other.cost)


@dataclass(frozen=True)
class Account:
    """One claim's."""

    spent: Amount
    held: Amount  # For its calls in flight.
    risked: Amount  # The prompts among that, which are charged if the claim ends in mid-call.

    def columns(self) -> dict[str, float]:
        parts = {"unbooked": self.spent, "held": self.held, "risked": self.risked}
        return {f"{name}_{unit}": n for name in parts for unit, n in vars(parts[name]).items()}


@dataclass(frozen=True)
class Tally:
    spent: Amount
    held: Amount  # By other runs' calls in flight.


@dataclass(frozen=True)
class Tallies:
    own: Amount
    family: Tally
    # These two leave out the minutes before the ones that were asked for.
    job_day: Tally
    workspace_day: Tally | None
    latest_version: int | None  # Of the job, unless it has been removed.
    state: str  # What `leases.state_of` would say.


@cache
def _tallies(of_workspace: bool) -> sa.Executable:
    other, job, root = runs.alias("other"), param("job", sa.Text), param("root")
    is_other = (other.c.id != param("run_id")).cast(sa.Integer)
    held = (other.c.held_tokens * is_other, other.c.held_cost * is_other)
    family = sa.select(other.c.spent_tokens, other.c.spent_cost, *held).where(
        other.c.id.in_([param("run_id"), root])
        | ((other.c.parent_id == root) & other.c.finished_at.is_(None))
    )
    booked = sa.select(spend.c.tokens, spend.c.cost, const(0).label(None), const(0).label(None))
    unbooked = sa.select(other.c.unbooked_tokens, other.c.unbooked_cost, *held).where(
        other.c.worker.is_not(None)
    )
    job_day = booked.where(spend.c.job == job, spend.c.minute >= param("job_from")).union_all(
        unbooked.where(other.c.job == job)
    )
    whole_day = booked.where(spend.c.minute >= param("workspace_from")).union_all(unbooked)
    version = sa.select(jobs.c.version).where(jobs.c.name == job, jobs.c.removed_at.is_(None))
    return sa.select(
        runs.c.spent_tokens,
        runs.c.spent_cost,
        _sums(family.subquery()).label("family"),
        _sums(job_day.subquery()).label("job_day"),
        (_sums(whole_day.subquery()) if of_workspace else sa.null()).label("workspace_day"),
        version.label("version"),
        LIVE_STATE.label("state"),
    ).where(STILL_CLAIMED)


def _sums(rows: sa.Subquery) -> sa.ScalarSelect[Any]:
    sums = (sa.func.coalesce(sa.func.sum(part), const(0)).cast(sa.Double) for part in rows.c)
    return sa.select(array(sums)).scalar_subquery()


def tallies(sql: Sql, run: Run, job_from: datetime, workspace_from: datetime | None) -> Tallies:
    """Commit the run's hold first. Of two runs that race, at least one then sees the other."""
    scope = {"root": run.root_id, "job": run.job}
    minutes = {"job_from": job_from, "workspace_from": workspace_from}
    found: dict[str, Any] | None = sql.row(
        dict, _tallies(bool(workspace_from)), **fence(run), **scope, **minutes
    )
    if found is None:
        raise LeaseLost
    return Tallies(
        Amount(found["spent_tokens"], found["spent_cost"]),
        _tally(*found["family"]),
        _tally(*found["job_day"]),
        _tally(*found["workspace_day"]) if workspace_from else None,
        found["version"],
        found["state"],
    )


def _tally(tokens: float, cost: float, held_tokens: float, held_cost: float) -> Tally:
    return Tally(Amount(int(tokens), cost), Amount(int(held_tokens), held_cost))


def book(tx: Transaction, run: Run) -> None:
    """As its claim ends. Call this last: all of the job's runs queue for the minute's row."""
    tx.execute(
        """INSERT INTO spend (job, minute, tokens, cost)
           SELECT job, date_trunc('minute', now()), unbooked_tokens, unbooked_cost
           FROM runs WHERE id = :id AND unbooked_tokens > 0
           ON CONFLICT (job, minute) DO UPDATE
           SET tokens = spend.tokens + excluded.tokens, cost = spend.cost + excluded.cost""",
        id=run.id,
    )


@dataclass(frozen=True)
class Writes:
    own: int
    of_family: int
    held: int  # By other runs' calls in flight.


def writes_made(sql: Sql, run: Run) -> Writes:
    return sql.one(
        Writes,
        """SELECT sum(writes_made * (NOT other)::int) AS own,
               sum(writes_made + (write_held AND other AND state = 'waiting')::int) AS of_family,
               count(*) FILTER (WHERE write_held AND other AND state <> 'waiting') AS held
           FROM (SELECT *, id <> :id AS other FROM runs
                 WHERE id IN (:id, :root) OR parent_id = :root AND finished_at IS NULL) family""",
        id=run.id,
        root=run.root_id,
    )


def writes_left_pending(sql: Sql, parent_id: str) -> int:
    """By children that have ended. They may have happened, so they count."""
    count: int = sql.value(
        """SELECT count(*) FROM writes WHERE settled_at IS NULL
           AND (SELECT parent_id = :id AND finished_at IS NOT NULL
                FROM runs WHERE id = run_id)""",
        id=parent_id,
    )
    return count


def hold_write(tx: Transaction, run: Run) -> None:
    """Until its step is recorded."""
    tx.execute("UPDATE runs SET write_held = true WHERE id = :id", id=run.id)


def hand_to_parent(tx: Transaction, parent_id: str, child_ids: list[str]) -> None:
    """As children end, so that a tally never has to read more than the live ones."""
    tx.execute(
        """WITH ended AS (
               UPDATE runs SET spent_tokens = 0, spent_cost = 0, writes_made = 0, write_held = false
               FROM runs was WHERE runs.id = ANY(CAST(:ids AS uuid[])) AND was.id = runs.id
               RETURNING was.spent_tokens, was.spent_cost, was.writes_made AS writes)
           UPDATE runs SET spent_tokens = spent_tokens + tokens_, spent_cost = spent_cost + cost_,
                           writes_made = writes_made + writes_
           FROM (SELECT sum(spent_tokens), sum(spent_cost), sum(writes) FROM ended)
               AS total (tokens_, cost_, writes_)
           WHERE id = :parent AND (tokens_ > 0 OR writes_ > 0)""",
        parent=parent_id,
        ids=child_ids,
    )


def total_up(tx: Transaction, run_id: str) -> None:
    """What a parent shows is its own steps' and its children's."""
    tx.execute(
        """UPDATE runs SET (tokens, input_tokens, cached_tokens, output_tokens, cost) = (
               SELECT coalesce(sum(a), 0), coalesce(sum(b), 0), coalesce(sum(c), 0),
                      coalesce(sum(d), 0), coalesce(sum(e), 0)
               FROM (SELECT tokens, input_tokens, cached_tokens, output_tokens, cost
                     FROM steps WHERE run_id = :id
                     UNION ALL SELECT tokens, input_tokens, cached_tokens, output_tokens, cost
                     FROM runs WHERE parent_id = :id) parts (a, b, c, d, e))
           WHERE id = :id""",
        id=run_id,
    )
