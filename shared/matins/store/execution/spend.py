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

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.tokens + other.tokens, self.cost + other.cost)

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


@dataclass(frozen=True)
class Tally:
    """What counts against a run's limits. `held` is by other runs' calls in flight."""

    spent: Amount
    held: Amount
    writes: int
    writes_held: int


def tallies(sql: Sql, run: Run) -> tuple[Tally, Tally]:
    """The run's own, and its whole family's."""
    own, family = sql.rows(
        lambda part, tokens, cost, held_tokens, held_cost, writes, writes_held: Tally(
            Amount(int(tokens), cost), Amount(int(held_tokens), held_cost), writes, writes_held
        ),
        """SELECT part, sum(spent_tokens) AS tokens, sum(spent_cost) AS cost,
                  sum(held_tokens * other::int) AS held_tokens,
                  sum(held_cost * other::int) AS held_cost,
                  sum(writes_made + (write_held AND other AND state = 'waiting')::int) AS writes,
                  count(*) FILTER (WHERE write_held AND other AND state <> 'waiting') AS writes_held
           FROM (SELECT *, id <> %(id)s AS other FROM runs WHERE id IN (%(id)s, %(root)s)
                 OR parent_id = %(root)s AND finished_at IS NULL) family,
                unnest(CASE WHEN other THEN '{2}'::int[] ELSE '{1,2}' END) AS part
           GROUP BY part ORDER BY part""",
        id=run.id,
        root=run.root_id,
    )
    return own, family


def writes_left_pending(sql: Sql, parent_id: str) -> int:
    """By children that have ended. They may have happened, so they count."""
    count: int = sql.value(
        """SELECT count(*) FROM writes WHERE settled_at IS NULL
           AND (SELECT parent_id = %(id)s AND finished_at IS NOT NULL
                FROM runs WHERE id = run_id)""",
        id=parent_id,
    )
    return count


def hold_write(tx: Transaction, run: Run) -> None:
    """Until its step is recorded."""
    tx.execute("UPDATE runs SET write_held = true WHERE id = %(id)s", id=run.id)


def hand_to_parent(tx: Transaction, parent_id: str, child_ids: list[str]) -> None:
    """As children end, so that a tally never has to read more than the live ones."""
    tx.execute(
        """WITH ended AS (
               UPDATE runs SET spent_tokens = 0, spent_cost = 0, writes_made = 0, write_held = false
               FROM runs was WHERE runs.id = ANY(%(ids)s::uuid[]) AND was.id = runs.id
               RETURNING was.spent_tokens, was.spent_cost, was.writes_made AS writes)
           UPDATE runs SET spent_tokens = spent_tokens + tokens_, spent_cost = spent_cost + cost_,
                           writes_made = writes_made + writes_
           FROM (SELECT sum(spent_tokens), sum(spent_cost), sum(writes) FROM ended)
               AS total (tokens_, cost_, writes_)
           WHERE id = %(parent)s AND (tokens_ > 0 OR writes_ > 0)""",
        parent=parent_id,
        ids=child_ids,
    )


def total_up(tx: Transaction, run_id: str) -> None:
    """What a parent shows is its own steps' and its children's."""
    tx.execute(
        """UPDATE runs SET (tokens, cost) = (
               SELECT coalesce(sum(tokens), 0), coalesce(sum(cost), 0) FROM (
                   SELECT tokens, cost FROM steps WHERE run_id = %(id)s
                   UNION ALL SELECT tokens, cost FROM runs WHERE parent_id = %(id)s) parts)
           WHERE id = %(id)s""",
        id=run_id,
    )


def reserve(tx: Transaction, run: Run, prompt: Amount, reply: Amount) -> datetime:
    """Charge for the prompt now, so that a call lost in a crash still counts, and hold the reply.

    Returns the minute that was charged.
    """
    minute: datetime | None = tx.value(
        """WITH held AS (
               UPDATE runs SET held_tokens = %(held_tokens)s, held_cost = %(held_cost)s,
                   spent_tokens = spent_tokens + %(tokens)s, spent_cost = spent_cost + %(cost)s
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


def settle(sql: Sql, run: Run, minute: datetime, correction: Amount) -> None:
    """Let go of the hold and correct the charge. Sending it twice corrects it once."""
    sql.execute(
        """WITH freed AS (
               UPDATE runs SET held_tokens = 0, held_cost = 0,
                   spent_tokens = spent_tokens + %(tokens)s, spent_cost = spent_cost + %(cost)s
               WHERE id = %(id)s AND epoch = %(epoch)s AND held_tokens > 0 RETURNING job)
           UPDATE spend SET tokens = tokens + %(tokens)s, cost = cost + %(cost)s
           FROM freed WHERE spend.job = freed.job AND minute = %(minute)s""",
        id=run.id,
        epoch=run.epoch,
        minute=minute,
        **vars(correction),
    )
