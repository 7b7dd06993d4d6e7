"""Which jobs follow which, and the endings that are on their way from one to the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matins.store.database import Sql, Transaction, as_json
from matins.workspace.triggers import Upstream


@dataclass(frozen=True)
class Relay:
    job: str
    name: str
    event: dict[str, Any]
    input: Any


def subscribe(tx: Transaction, job: str, upstreams: Sequence[Upstream]) -> None:
    tx.execute("DELETE FROM subscriptions WHERE job = %(job)s", job=job)
    for upstream in upstreams:
        tx.execute(
            """INSERT INTO subscriptions (job, name, upstream, step, verdicts)
               VALUES (%(job)s, %(identity)s, %(name)s, %(step)s, %(verdict)s)""",
            job=job,
            identity=upstream.identity,
            **vars(upstream),
        )


def add(sql: Sql, event: dict[str, Any], input: Any) -> None:
    """One for each job that follows this ending."""
    sql.execute(
        """INSERT INTO relays (job, name, event, input)
           SELECT job, name, %(event)s, %(input)s FROM subscriptions
           WHERE upstream = %(job)s AND step IS NOT DISTINCT FROM %(step)s
           AND %(type)s = ANY(verdicts)""",
        **event,
        event=as_json(event),
        input=as_json(input),
    )


def waiting_jobs(sql: Sql) -> list[str]:
    return sql.values("SELECT DISTINCT job FROM relays")


def take_oldest(tx: Transaction, job: str) -> Relay | None:
    return tx.row(
        Relay,
        """DELETE FROM relays WHERE serial = (
               SELECT serial FROM relays WHERE job = %(job)s ORDER BY serial LIMIT 1 FOR UPDATE)
           RETURNING job, name, event, input""",
        job=job,
    )
