"""Which jobs follow which, and the endings that are on their way from one to the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matins.db.database import Sql, Transaction
from matins.db.expressions import as_json
from matins.definitions.triggers import Upstream


@dataclass(frozen=True)
class ChainedEvent:
    job: str
    name: str
    event: dict[str, Any]
    input: Any


def subscribe(tx: Transaction, upstreams: Mapping[str, Sequence[Upstream]]) -> None:
    """For each of these jobs, in place of what it followed before."""
    rows = [
        {"job": job, "name": u.identity, "upstream": u.name, "step": u.step, "verdicts": u.verdict}
        for job, followed in upstreams.items()
        for u in followed
    ]
    tx.execute("DELETE FROM subscriptions WHERE job = ANY(:jobs)", jobs=list(upstreams))
    tx.execute(
        """INSERT INTO subscriptions (job, name, upstream, step, verdicts)
           SELECT * FROM json_to_recordset(:rows)
               AS _ (job text, name text, upstream text, step text, verdicts text[])""",
        rows=as_json(rows),
    )


def add(sql: Sql, event: dict[str, Any], input: Any) -> None:
    """One for each job that follows this ending, or those of all the instances of its job."""
    sql.execute(
        """INSERT INTO relays (job, name, event, input)
           SELECT job, name, :event, :input FROM subscriptions
           WHERE upstream IN (:job, (SELECT instance_of FROM jobs WHERE name = :job))
           AND step IS NOT DISTINCT FROM :step AND :type = ANY(verdicts)""",
        **event,
        event=as_json(event),
        input=as_json(input),
    )


def waiting_jobs(sql: Sql) -> list[str]:
    return sql.values("SELECT DISTINCT job FROM relays")


def take_oldest(tx: Transaction, job: str) -> ChainedEvent | None:
    return tx.row(
        ChainedEvent,
        """DELETE FROM relays WHERE serial = (
               SELECT serial FROM relays WHERE job = :job ORDER BY serial LIMIT 1 FOR UPDATE)
           RETURNING job, name, event, input""",
        job=job,
    )
