"""For each agent step with `reuse`, and each scope: the last run that asked the model."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from matins.db.database import Sql
from matins.db.execution.runs import Run
from matins.db.expressions import as_json


@dataclass(frozen=True)
class Asked:
    run_id: str
    age: timedelta
    succeeded: bool
    record: dict[str, Any] | None


def last(sql: Sql, run: Run, step: str) -> Asked | None:
    return sql.row(
        Asked,
        """SELECT run_id, now() - asked_at AS age, record,
                  (verdict IN ('acted', 'no-op')) IS true AS succeeded
           FROM reusable JOIN runs ON id = run_id
           WHERE reusable.job = :job AND scope = :scope AND step = :step""",
        job=run.job,
        scope=run.scope,
        step=step,
    )


def begin(sql: Sql, run: Run, step: str) -> None:
    sql.execute(
        """INSERT INTO reusable VALUES (:job, :scope, :step, :run_id, now())
           ON CONFLICT (job, scope, step) DO UPDATE
           SET run_id = :run_id, asked_at = now(), record = NULL""",
        job=run.job,
        scope=run.scope,
        step=step,
        run_id=run.id,
    )


def finish(sql: Sql, run: Run, step: str, record: dict[str, Any]) -> None:
    """Unless a later run has asked since."""
    sql.execute(
        """UPDATE reusable SET record = :record
           WHERE job = :job AND scope = :scope AND step = :step AND run_id = :run_id""",
        job=run.job,
        scope=run.scope,
        step=step,
        run_id=run.id,
        record=as_json(record),
    )
