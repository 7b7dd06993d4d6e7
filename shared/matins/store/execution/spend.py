"""What each job has spent in the last 24 hours, by the minute, and what calls in flight hold."""

from dataclasses import dataclass
from datetime import datetime

from matins.store.database import Sql, Transaction
from matins.store.execution.leases import LeaseLost
from matins.store.execution.runs import Run

# A minute counts until the whole of it is 24 hours old.
IN_WINDOW = "minute > now() - interval '24 hours 1 minute'"


@dataclass(frozen=True)
class Amount:
    tokens: int = 0
    cost: float = 0

    def __sub__(self, other: "Amount") -> "Amount":
        return Amount(self.tokens - other.tokens, self.cost - other.cost)


def totals(tx: Transaction, run: Run, *, whole_workspace: bool) -> tuple[Amount, Amount]:
    """What is spent, and what other runs hold. Nobody else can reserve until this commits."""
    tx.serialize("spend", "*" if whole_workspace else run.job)
    scope = "true" if whole_workspace else "job = %(job)s"
    spent, held = tx.rows(
        lambda part, tokens, cost: Amount(int(tokens or 0), cost or 0),
        f"""SELECT 1 AS part, sum(tokens) AS tokens, sum(cost) AS cost
            FROM spend WHERE {scope} AND {IN_WINDOW}
            UNION ALL
            SELECT 2, sum(held_tokens), sum(held_cost)
            FROM runs WHERE worker IS NOT NULL AND {scope} AND id <> %(id)s
            ORDER BY part""",
        job=run.job,
        id=run.id,
    )
    return spent, held


def lost(sql: Sql, run: Run) -> Amount:
    """What the run has spent on calls that left no step."""
    (amount,) = sql.rows(
        Amount,
        "SELECT lost_tokens AS tokens, lost_cost AS cost FROM runs WHERE id = %(id)s",
        id=run.id,
    )
    return amount


def reserve(tx: Transaction, run: Run, prompt: Amount, reply: Amount) -> datetime:
    """Charge for the prompt now, so that a call lost in a crash still counts, and hold the reply.

    Returns the minute that was charged.
    """
    minute: datetime | None = tx.value(
        """WITH held AS (
               UPDATE runs SET held_tokens = %(held_tokens)s, held_cost = %(held_cost)s,
                   lost_tokens = lost_tokens + %(tokens)s, lost_cost = lost_cost + %(cost)s
               WHERE id = %(id)s AND epoch = %(epoch)s RETURNING job)
           INSERT INTO spend (job, minute, tokens, cost)
           SELECT job, date_trunc('minute', now()), %(tokens)s, %(cost)s FROM held
           ON CONFLICT (job, minute) DO UPDATE
           SET tokens = spend.tokens + excluded.tokens, cost = spend.cost + excluded.cost
           RETURNING minute""",
        id=run.id,
        epoch=run.epoch,
        held_tokens=reply.tokens,
        held_cost=reply.cost,
        **vars(prompt),
    )
    if minute is None:
        raise LeaseLost
    return minute


def settle(
    sql: Sql, run: Run, minute: datetime, correction: Amount, lost_correction: Amount
) -> None:
    """Let go of the hold and correct the charge. Sending it twice corrects it once."""
    sql.execute(
        """WITH freed AS (
               UPDATE runs SET held_tokens = 0, held_cost = 0,
                   lost_tokens = lost_tokens + %(lost_tokens)s,
                   lost_cost = lost_cost + %(lost_cost)s
               WHERE id = %(id)s AND epoch = %(epoch)s AND held_tokens > 0 RETURNING job)
           UPDATE spend SET tokens = tokens + %(tokens)s, cost = cost + %(cost)s
           FROM freed WHERE spend.job = freed.job AND minute = %(minute)s""",
        id=run.id,
        epoch=run.epoch,
        minute=minute,
        lost_tokens=lost_correction.tokens,
        lost_cost=lost_correction.cost,
        **vars(correction),
    )
