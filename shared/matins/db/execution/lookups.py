"""Finding runs by what is known of them."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from matins.db.database import Sql
from matins.db.execution.recent import ENDINGS
from matins.db.execution.runs import COLUMNS, Run, in_state
from matins.db.expressions import const
from matins.db.tables import runs, seen_events

_RUNS = sa.select(*COLUMNS)
_LISTED = runs.c.pruned_at.is_(None) & runs.c.parent_id.is_(None)


@dataclass(frozen=True)
class Search:
    outcome: str | None = None  # A verdict or a state.
    key: str | None = None
    trace_id: str | None = None
    before: datetime | None = None

    @property
    def sorts_by(self) -> str:
        return "finished_at" if self.outcome in ENDINGS else "created_at"


def newest(sql: Sql, job: str | None, limit: int, search: Search | None = None) -> list[Run]:
    """Each condition is in the form that has an index."""
    search = search or Search()
    time, query = runs.c[search.sorts_by], _RUNS
    for name in ("key", "trace_id"):
        if wanted := getattr(search, name):
            query = query.where(runs.c[name] == wanted, _LISTED)
    if search.before:
        query = query.where(time < search.before)
    if search.outcome not in ENDINGS:
        query = _in_any_state(query.where(_LISTED), job, search.outcome)
    elif job:
        query = query.where(runs.c.job + const(" ") + runs.c.ending == f"{job} {search.outcome}")
    else:
        query = query.where(runs.c.ending == search.outcome)
    return sql.rows(Run, query.order_by(time.desc(), runs.c.slot.desc()).limit(limit))


def _in_any_state(
    query: sa.Select[*tuple[object, ...]], job: str | None, state: str | None
) -> sa.Select[*tuple[object, ...]]:
    if job:  # A range and an order that only `runs_by_job` can give, or it may search all jobs.
        query = query.where(runs.c.job.between(job, job)).order_by(runs.c.job.desc())
    if state:
        query = query.where(runs.c.state == state)
    return query.where(runs.c.worker.is_not(None)) if state == "running" else query


def stopped(
    sql: Sql, job: str | None, reason: str | None, since: datetime | None, until: datetime | None
) -> list[Run]:
    """Failed and blocked runs, oldest first. Any other only where the reason asks for it."""
    from_an_event = sa.exists().where(seen_events.c.run_id == runs.c.id)
    states = ["failed", "cancelled", "done"] if reason else ["failed"]
    query = _RUNS.where(
        _LISTED,
        runs.c.lock_name.is_not(None) | ((runs.c.reason != "bad_event") & from_an_event),
        runs.c.state.in_(states) | (runs.c.verdict == "blocked"),
        runs.c.finished_at >= since if since else runs.c.finished_at.is_not(None),
        runs.c.finished_at <= until if until else sa.true(),
        runs.c.job == job if job else sa.true(),
        runs.c.reason == reason if reason else sa.true(),
    )
    return sql.rows(Run, query.order_by(runs.c.created_at))


def slots_since(sql: Sql, job: str, slot: datetime) -> list[Run]:
    """The latest runs for this slot and later ones, newest first."""
    query = _RUNS.where(runs.c.job == job, runs.c.slot >= slot, runs.c.created_at >= slot)
    return sql.rows(Run, query.order_by(runs.c.created_at.desc()).limit(100))


def slots_that_ran(sql: Sql, job: str, start: datetime, end: datetime) -> set[datetime]:
    """Or that are about to."""
    found = sql.values(
        """SELECT slot FROM runs WHERE job = :job AND slot >= :start AND slot < :end
           AND state <> 'skipped' AND lock_name IS NOT NULL""",
        job=job,
        start=start,
        end=end,
    )
    return set(found)


def covered_until(sql: Sql, job: str, moment: datetime) -> datetime | None:
    """Where the window of a run for this moment would start."""
    end: datetime | None = sql.value(
        """SELECT max(coalesce(slot, created_at)) FROM runs
           WHERE job = :job AND verdict IN ('acted', 'no-op') AND parent_id IS NULL
           AND coalesce(slot, created_at) < :moment""",
        job=job,
        moment=moment,
    )
    return end


def replayable(sql: Sql, job: str, last: int) -> list[Run]:
    """The latest runs that have a verdict and a journal, and the pinned ones. Newest first."""
    of_job = sa.select(runs.c.id).where(runs.c.job == job, in_state("done")).correlate(None)
    latest = (
        of_job.where(_LISTED, runs.c.reason.is_distinct_from("daily_limit"))
        .order_by(runs.c.created_at.desc())
        .limit(last)
    )
    ids = sql.values(latest.union(of_job.where(runs.c.pinned)))
    return sql.rows(Run, _RUNS.where(runs.c.id.in_(ids)).order_by(runs.c.created_at.desc()))
