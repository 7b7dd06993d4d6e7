"""For `matins.testing` only: never safe beside a live worker."""

from matins.store.database import Sql


def skip_waits(sql: Sql, run_id: str) -> None:
    """Act as if the run's lease, its delay and every write's deadline had passed."""
    sql.execute(
        """WITH passed AS (UPDATE writes SET deadline = now() WHERE state = 'pending')
           UPDATE runs SET ready_at = now(), lease_until = now() - interval '1 second'
           WHERE id = %(id)s""",
        id=run_id,
    )
