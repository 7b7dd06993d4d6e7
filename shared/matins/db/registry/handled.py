"""The items that each job has handled, and those that its runs are handling now."""

from collections.abc import Sequence
from datetime import timedelta

from matins.db.database import Sql, Transaction
from matins.db.execution.runs import Run

# An id that keeps being seen is stored for this much longer, and so is seldom written again.
_SPARE = 1.1


def look_up(sql: Sql, job: str, ids: Sequence[str], lasts: timedelta) -> dict[str, bool]:
    """Of the ids that need storing, in their order: whether each is new, or only due to expire."""
    rows = sql.rows(
        lambda place, new: (ids[place - 1], new),
        """SELECT place, (expires_at > now()) IS NOT true AS new
           FROM unnest(CAST(:ids AS uuid[])) WITH ORDINALITY AS given (id, place)
           LEFT JOIN handled ON job = :job AND handled.id = given.id
           WHERE (expires_at >= now() + :lasts) IS NOT true ORDER BY place""",
        job=job,
        ids=_array(ids),
        lasts=lasts,
    )
    return dict(rows)


def note(sql: Sql, run: Run, call_id: str, ids: Sequence[str], lasts: timedelta) -> None:
    sql.execute(
        """INSERT INTO handling VALUES (:call_id, :lasts, :run_id, :root_id, CAST(:ids AS uuid[]))
           ON CONFLICT (call_id, lasts) DO UPDATE SET ids = excluded.ids""",
        call_id=call_id,
        lasts=lasts * _SPARE,
        run_id=run.id,
        root_id=run.root_id,
        ids=_array(ids),
    )


def discard(sql: Sql, run: Run, call_ids: Sequence[str] | None = None) -> None:
    """What these calls have noted, or all that the run has."""
    sql.execute(
        """DELETE FROM handling WHERE root_id = :root_id
           AND (call_id = ANY(CAST(:call_ids AS uuid[]))) IS NOT false""",
        root_id=run.root_id,
        call_ids=None if call_ids is None else list(call_ids),
    )


def commit(tx: Transaction, run: Run) -> None:
    """With a run's success. What a child that failed has noted waits for its retry."""
    # In one order, so that two runs with the same ids cannot deadlock.
    tx.execute(
        """WITH noted AS (
               DELETE FROM handling WHERE root_id = :id AND (run_id = :id OR EXISTS (
                   SELECT FROM runs WHERE id = run_id AND verdict IN ('acted', 'no-op')))
               RETURNING ids, lasts)
           INSERT INTO handled
           SELECT :job, id, now() + max(lasts) FROM noted, unnest(ids) AS id GROUP BY id ORDER BY id
           ON CONFLICT (job, id) DO UPDATE
           SET expires_at = greatest(handled.expires_at, excluded.expires_at)""",
        id=run.id,
        job=run.job,
    )


def _array(digests: Sequence[str]) -> str:
    """A list of 100,000 takes the driver far longer to send than its text does."""
    return "{" + ",".join(digests) + "}"
