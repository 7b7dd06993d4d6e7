"""Changes of state after admission. Each also passes the lock name on, in the same transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from matins.fleet import Fleet
from matins.redaction import redact
from matins.runs.outcome import Outcome
from matins.store.database import Transaction
from matins.store.execution import events, leases, runs, turns, writes
from matins.store.execution.runs import Ready, Run


@contextmanager
def changing(fleet: Fleet, run: Run) -> Iterator[tuple[Transaction, Run]]:
    """A transaction with the run's row locked, and that row as it now stands."""
    broker = fleet.broker  # If it is not set up, say so before changing anything.
    with fleet.db.transaction() as tx:
        turns.guard(tx, run.job, run.lock_name)
        yield tx, runs.get(tx, run.id, lock=True)
        ready = turns.advance(tx, run.job, run.lock_name)
    broker.publish(ready)


def release(fleet: Fleet, run: Run, outcome: Outcome, *, expired: bool = False) -> list[Ready]:
    """End the claim that `run` describes. Raises LeaseLost if it is already over.

    The caller publishes what this returns, once it has let go of the run's Redis lock.
    """
    with fleet.db.transaction() as tx:
        turns.guard(tx, run.job, run.lock_name)
        held = leases.end(tx, run, expired=expired)
        if held is None:
            raise leases.LeaseLost
        # A run that was cancelled meanwhile stays cancelled; it only frees its lock name now.
        if held.state == "running":
            move(tx, held, outcome, actor=None if expired else run.worker)
        return turns.advance(tx, run.job, run.lock_name)


def move(tx: Transaction, run: Run, outcome: Outcome, *, actor: str | None) -> None:
    outcome = replace(
        outcome,
        headline=outcome.headline and redact(outcome.headline),
        details=outcome.details and redact(outcome.details),
    )
    runs.set_state(tx, run.id, outcome)
    events.add(tx, run.id, outcome.verdict or outcome.state, actor, outcome.headline)


def resume_after_write(fleet: Fleet, run: Run) -> None:
    with changing(fleet, run) as (tx, current):
        if current.waits_for and writes.get(tx, current.waits_for).state != "pending":
            move(tx, current, Outcome.later("The write is settled."), actor=None)
