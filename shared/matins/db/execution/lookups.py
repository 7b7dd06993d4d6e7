"""Finding runs by what is known of them."""

from dataclasses import dataclass
from datetime import datetime
from operator import ge, le, lt

import sqlalchemy as sa

from matins.db.database import Sql
from matins.db.execution.recent import ENDINGS
from matins.db.execution.runs import COLUMNS, Run, in_state
from matins.db.expressions import const
from matins.db.tables import runs, seen_events

Query = sa.Select[*tuple[object, ...]]

_RUNS = sa.select(*COLUMNS)
_LISTED = runs.c.pruned_at.is_(None) & runs.c.parent_id.is_(None)


@dataclass(frozen=True)
class Search:
    outcome: str | None = None  # A verdict or a state.
    key: str | None = None
    trace_id: str | None = None
    # These three are of the time that it `sorts_by`.
    before: datetime | None = None
    since: datetime | None = None
    until: datetime | None = None

    @property
    def sorts_by(self) -> str:
        return "finished_at" if self.outcome in ENDINGS else "created_at"


def newest(sql: Sql, jobs: list[str] | None, limit: int, search: Search | None = None) -> list[Run]:
    """Each job gets a look of its own, so that the cost does not depend on the others' history."""
    search = search or Search()
    if jobs is None:
        return sql.rows(Run, _newest(_RUNS, None, search).limit(limit))
    job = sa.func.unnest(sa.literal(jobs, sa.ARRAY(sa.Text))).table_valued("name").render_derived()
    order = (runs.c[search.sorts_by].label("time"), runs.c.slot)
    each = _newest(sa.select(runs.c.id, *order), job.c.name, search).limit(limit).lateral()
    ids = sa.select(each.c.id).join_from(job, each, sa.true())
    ids = ids.order_by(each.c.time.desc(), each.c.slot.desc()).limit(limit)
    found = _RUNS.where(runs.c.id == sa.any_(sa.func.array(ids.correlate(None).scalar_subquery())))
    return sql.rows(Run, found.order_by(runs.c[search.sorts_by].desc(), runs.c.slot.desc()))


def _newest(query: Query, job: sa.ColumnElement[str] | None, search: Search) -> Query:
    """Each condition is in the form that has an index."""
    time = runs.c[search.sorts_by]
    for name in ("key", "trace_id"):
        if wanted := getattr(search, name):
            query = query.where(runs.c[name] == wanted, _LISTED)
    for moment, compare in ((search.before, lt), (search.since, ge), (search.until, le)):
        if moment:
            query = query.where(compare(time, moment))
    if search.outcome not in ENDINGS:
        query = _in_any_state(query.where(_LISTED), job, search.outcome)
    elif job is not None:
        ending = runs.c.job + const(" ") + runs.c.ending
        query = query.where(ending == job.concat(f" {search.outcome}"))
    else:
        query = query.where(runs.c.ending == search.outcome)
    return query.order_by(time.desc(), runs.c.slot.desc())


def _in_any_state(query: Query, job: sa.ColumnElement[str] | None, state: str | None) -> Query:
    # A range and an order that only `runs_by_job` can give, or it may search all jobs.
    if job is not None:
        query = query.where(runs.c.job.between(job, job)).order_by(runs.c.job.desc())
    if state:
        query = query.where(runs.c.state == state)
    return query.where(runs.c.worker.is_not(None)) if state == "running" else query


def stopped(
    sql: Sql,
    jobs: list[str] | None,
    reason: str | None,
    since: datetime | None,
    until: datetime | None,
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
        runs.c.job.in_(jobs) if jobs else sa.true(),
        runs.c.reason == reason if reason else sa.true(),
    )
    return sql.rows(Run, query.order_by(runs.c.created_at))


def slots_since(sql: Sql, job: str, slot: datetime) -> list[Run]:
    """The latest runs for this slot and later ones, newest first."""
    query = _RUNS.where(runs.c.job == job, runs.c.slot >= slot, runs.c.created_at >= slot)
    return sql.rows(Run, query.order_by(runs.c.created_at.desc()).limit(100))


def slots_that_ran(sql: Sql, job: str, start: datetime, end: datetime) -> set[tuple[datetime, str]]:
    """Or that are about to. Each with its run's key."""
    found = sql.rows(
        lambda slot, key: (slot, key),
        """SELECT slot, key FROM runs WHERE job = :job AND slot >= :start AND slot < :end
           AND state <> 'skipped' AND lock_name IS NOT NULL""",
        job=job,
        start=start,
        end=end,
    )
    return set(found)


def queued_saying(sql: Sql, headlines: list[str]) -> dict[str, int]:
    """How many runs of each job are between two claims, with one of these headlines."""
    counts = sql.rows(
        lambda job, count: (job, count),
        """SELECT job, count(DISTINCT coalesce(parent_id, id)) FROM runs
           WHERE state = 'queued' AND headline = ANY(:headlines)
           AND (has_turn AND published_at IS NULL OR published_at IS NOT NULL)
           GROUP BY job ORDER BY job""",
        headlines=headlines,
    )
    return dict(counts)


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
