"""Which jobs follow which, and the endings that are on their way from one to the next."""

from collections.abc import Sequence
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


def subscribe(tx: Transaction, job: str, upstreams: Sequence[Upstream]) -> None:
    tx.execute("DELETE FROM subscriptions WHERE job = :job", job=job)
    for upstream in upstreams:
        tx.execute(
            """INSERT INTO subscriptions (job, name, upstream, step, verdicts)
               VALUES (:job, :identity, :name, :step, :verdict)""",
            job=job,
            identity=upstream.identity,
            **vars(upstream),
        )


def add(sql: Sql, event: dict[str, Any], input: Any) -> None:
    """One for each job that follows this ending."""
    sql.execute(
        """INSERT INTO relays (job, name, event, input)
           SELECT job, name, :event, :input FROM subscriptions
           WHERE upstream = :job AND step IS NOT DISTINCT FROM :step
           AND :type = ANY(verdicts)""",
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
