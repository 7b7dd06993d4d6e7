"""Changes of state after admission. Each also passes the lock name on, in the same transaction."""

from collections.abc import Iterator
from contextlib import contextmanager

from matins.fleet import Fleet
from matins.notify.endings import announce_ending, announce_unknown_writes, announce_wait_or_doubt
from matins.runs.chaining import relay_ending
from matins.runs.memory import commit_memory
from matins.runs.outcome import Outcome
from matins.store.database import Transaction
from matins.store.execution import events, leases, runs, spend, turns
from matins.store.execution.runs import Ready, Run
from matins.workflow import family


@contextmanager
def changing(fleet: Fleet, run: Run) -> Iterator[tuple[Transaction, Run]]:
    """A transaction with the run's row locked, and that row as it now stands."""
    broker = fleet.broker  # If it is not set up, say so before changing anything.
    with fleet.db.transaction() as tx:
        turns.guard(tx, run.job, run.lock_name)
        yield tx, (current := runs.get(tx, run.id, lock=True))
        ready = family.hand_on(tx, current)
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
            if outcome.state == "waiting" and held.stirred:
                outcome = Outcome.later(None)
            move(tx, fleet, held, outcome, actor=None if expired else run.worker)
        else:
            announce_unknown_writes(tx, fleet, held)
            if held.parent_id:
                spend.hand_to_parent(tx, held.parent_id, [held.id])
        ready = family.hand_on(tx, held)
        spend.book(tx, held)
        return ready


def move(tx: Transaction, fleet: Fleet, run: Run, outcome: Outcome, *, actor: str | None) -> None:
    """The new state, the memory and the notifications commit together."""
    outcome = outcome.redacted()
    runs.set_state(tx, run.id, outcome)
    events.add(tx, run.id, outcome.verdict or outcome.state, actor, outcome.headline)
    if run.parent_id:
        announce_wait_or_doubt(tx, fleet, run, outcome)
        family.after_child_moves(tx, fleet, run, run.parent_id, outcome)
        return
    family.after_parent_moves(tx, fleet, run, outcome)
    if outcome.memory:
        commit_memory(tx, fleet, run, outcome.memory)
    if outcome.state != "queued":
        announce_ending(tx, fleet, run, outcome)
    if outcome.state in ("done", "failed"):
        relay_ending(tx, run, outcome)


def resume_if_free(fleet: Fleet, run: Run) -> None:
    """Put a waiting run back in line, if what it waited for has come."""
    with changing(fleet, run) as (tx, _):
        if runs.free_to_resume(tx, 1, run_id=run.id):
            family.wake(tx, run.id, "It no longer has to wait.")
