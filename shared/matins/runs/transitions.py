"""Changes of state after admission. Each also passes the lock name on, in the same transaction."""

from collections.abc import Iterator
from contextlib import contextmanager

from matins.app_context import AppContext
from matins.db.database import Transaction
from matins.db.execution import daily_spend, leases, lock_queue, runs, spend
from matins.db.execution.runs import Ready, Run
from matins.db.registry import handled
from matins.notify.endings import announce_ending, announce_unknown_writes, announce_wait_or_doubt
from matins.outcome import Outcome
from matins.runs import family, states
from matins.runs.chaining import chain_ending
from matins.runs.memory import commit_memory
from matins.runs.spans import trace_claim, trace_ending
from matins.runs.statements import with_all_statements


@contextmanager
def changing(app: AppContext, run: Run) -> Iterator[tuple[Transaction, Run]]:
    """A transaction with the run's row locked, and that row as it now stands."""
    broker = app.broker  # If it is not set up, say so before changing anything.
    with app.db.transaction() as tx:
        lock_queue.guard(tx, run.job, run.lock_name)
        yield tx, (current := runs.get(tx, run.id, lock=True))
        ready = family.hand_on(tx, current)
    broker.publish(ready)


def release(
    tx: Transaction, app: AppContext, run: Run, outcome: Outcome, *, expired: bool = False
) -> list[Ready]:
    """End the claim that `run` describes. Raises LeaseLost if it is already over.

    Call it under the lock name's guard, and publish what it returns after the commit.
    """
    if (held := leases.end(tx, run, expired=expired)) is None:
        raise leases.LeaseLost
    trace_claim(tx, app, run, outcome, lost=expired)
    # A run that was cancelled meanwhile stays cancelled; it only frees its lock name now.
    if held.state != "running":
        announce_unknown_writes(tx, app, held)
        if held.parent_id:
            spend.hand_to_parent(tx, held.parent_id, [held.id])
    elif expired:
        move(tx, app, held, "rescue", outcome, actor=None)
    else:
        woken = outcome.state == "waiting" and held.wake_pending
        move(tx, app, held, "release", Outcome.later(None) if woken else outcome, actor=run.worker)
    ready = family.hand_on(tx, held)
    daily_spend.book(tx, held)
    spend.book(tx, held)
    return ready


def release_alone(app: AppContext, run: Run, outcome: Outcome, *, expired: bool = False) -> None:
    """The same, in a transaction of its own."""
    with app.db.transaction() as tx:
        lock_queue.guard(tx, run.job, run.lock_name)
        ready = release(tx, app, run, outcome, expired=expired)
    app.broker.publish(ready)


def move(
    tx: Transaction,
    app: AppContext,
    run: Run,
    event: states.Event,
    outcome: Outcome,
    *,
    actor: str | None,
) -> None:
    """The new state, the memory, the findings and the notifications commit together."""
    outcome = outcome.redacted()
    ends = outcome.state in ("done", "failed") and not run.parent_id
    if ends and (version := app.versions.readable(tx, run.job, run.version)):
        outcome = with_all_statements(tx, version.job, run, outcome)
    states.change(tx, run, event, outcome, actor)
    if outcome.final:
        trace_ending(tx, app, run, outcome)
    if run.parent_id:
        announce_wait_or_doubt(tx, app, run, outcome)
        family.after_child_moves(tx, app, run, run.parent_id, outcome)
        return
    family.after_parent_moves(tx, app, run, outcome)
    if outcome.memory:
        commit_memory(tx, app, run, outcome.memory)
    if outcome.handled_items:
        handled.commit(tx, run)
    if outcome.state != "queued":
        announce_ending(tx, app, run, outcome)
    if ends:
        chain_ending(tx, run, outcome)


def resume_if_free(app: AppContext, run: Run) -> None:
    """Put a waiting run back in the queue, if what it waited for has come."""
    with changing(app, run) as (tx, _):
        if runs.free_to_resume(tx, 1, id=run.id):
            family.wake(tx, run.id, "It no longer has to wait.")
