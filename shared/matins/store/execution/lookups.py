"""Finding runs by what is known of them."""

from dataclasses import dataclass
from datetime import datetime

from matins.store.database import Sql
from matins.store.execution.recent import ENDINGS, JOB_AND_ENDING
from matins.store.execution.runs import COLUMNS, Run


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
    search = search or Search()
    conditions = [f"{name} = %({name})s" for name in ("key", "trace_id") if getattr(search, name)]
    conditions += [f"{search.sorts_by} < %(before)s"] if search.before else []
    # Each in the form that has an index.
    listed, order = "pruned_at IS NULL AND parent_id IS NULL", f"{search.sorts_by} DESC, slot DESC"
    if search.outcome in ENDINGS:
        ending = f"{JOB_AND_ENDING} = %(job)s || ' ' ||" if job else "ending ="
        conditions += [f"{ending} %(outcome)s"]
        conditions += [listed] if search.key or search.trace_id else []
    else:
        # A range and an order that only `runs_by_job` can give, or it may search all jobs' runs.
        conditions += [listed, *(["job BETWEEN %(job)s AND %(job)s"] if job else [])]
        order = f"job DESC, {order}" if job else order
        conditions += ["state = %(outcome)s"] if search.outcome else []
        conditions += ["worker IS NOT NULL"] if search.outcome == "running" else []
    return sql.rows(
        Run,
        f"""SELECT {COLUMNS} FROM runs WHERE {" AND ".join(conditions)}
            ORDER BY {order} LIMIT %(limit)s""",
        **vars(search),
        job=job,
        limit=limit,
    )


def stopped(
    sql: Sql, job: str | None, reason: str | None, since: datetime | None, until: datetime | None
) -> list[Run]:
    """Failed and blocked runs, oldest first. Cancelled ones only where the reason asks for them."""
    return sql.rows(
        Run,
        f"""SELECT {COLUMNS} FROM runs
            WHERE pruned_at IS NULL AND parent_id IS NULL
            AND (lock_name IS NOT NULL OR reason <> 'bad_event'
                AND EXISTS (SELECT FROM receipts WHERE run_id = runs.id))
            AND (state = 'failed' OR verdict = 'blocked'
                 OR state = 'cancelled' AND reason = %(reason)s)
            AND job = coalesce(%(job)s, job) AND reason = coalesce(%(reason)s, reason)
            AND finished_at BETWEEN coalesce(%(since)s, timestamptz '-infinity')
                                AND coalesce(%(until)s, timestamptz 'infinity')
            ORDER BY created_at""",
        job=job,
        reason=reason,
        since=since,
        until=until,
    )


def slots_since(sql: Sql, job: str, slot: datetime) -> list[Run]:
    """The latest runs for this slot and later ones, newest first."""
    return sql.rows(
        Run,
        f"""SELECT {COLUMNS} FROM runs
            WHERE job = %(job)s AND slot >= %(slot)s AND created_at >= %(slot)s
            ORDER BY created_at DESC LIMIT 100""",
        job=job,
        slot=slot,
    )


def slots_that_ran(sql: Sql, job: str, start: datetime, end: datetime) -> set[datetime]:
    """Or that are about to."""
    found = sql.values(
        """SELECT slot FROM runs WHERE job = %(job)s AND slot >= %(start)s AND slot < %(end)s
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
           WHERE job = %(job)s AND verdict IN ('acted', 'no-op') AND parent_id IS NULL
           AND coalesce(slot, created_at) < %(moment)s""",
        job=job,
        moment=moment,
    )
    return end


def replayable(sql: Sql, job: str, last: int) -> list[Run]:
    """The latest runs that have a verdict and a journal, and the pinned ones. Newest first."""
    return sql.rows(
        Run,
        f"""SELECT {COLUMNS} FROM runs WHERE state = 'done' AND id = ANY(ARRAY(
                (SELECT id FROM runs WHERE job = %(job)s AND parent_id IS NULL AND state = 'done'
                 AND pruned_at IS NULL AND reason IS DISTINCT FROM 'daily_limit'
                 ORDER BY created_at DESC LIMIT %(last)s)
                UNION SELECT id FROM runs WHERE job = %(job)s AND pinned))
            ORDER BY created_at DESC""",
        job=job,
        last=last,
    )
