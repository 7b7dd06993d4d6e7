"""For `matins.testing` only: never safe beside a live worker."""

from matins.db.database import Sql


def skip_waits(sql: Sql, run_id: str) -> None:
    """Act as if the run's lease, its delay and every write's deadline had passed."""
    sql.execute(
        """WITH passed AS (UPDATE writes SET deadline = now() WHERE state = 'pending')
           UPDATE runs SET ready_at = now(), lease_until = now() - interval '1 second'
           WHERE id = :id""",
        id=run_id,
    )


def able_to_move(sql: Sql, run_id: str) -> list[str]:
    """The run and those of its children that need neither a person nor a callback to go on."""
    return sql.values(
        """SELECT id FROM runs WHERE :id IN (id, parent_id) AND (
               state IN ('queued', 'running') AND has_turn
               OR reason = 'external' AND state = 'waiting' AND NOT EXISTS (
                   SELECT FROM externals WHERE run_id = runs.id AND calls_back
                   AND received_at IS NULL AND deadline > now()))
           ORDER BY created_at""",
        id=run_id,
    )
