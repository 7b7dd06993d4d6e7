"""How a run and its children move together. All of it happens under their lock name's guard.

A child executes only while its parent holds the name. So a parent that has let go of it, to wait
for a person, is always the one to be woken, and it wakes its children once it holds the name again.
"""

from collections.abc import Sequence

from matins.app_context import AppContext
from matins.db.database import Transaction
from matins.db.execution import lock_queue, runs, spend, writes
from matins.db.execution.runs import Ready, Run
from matins.db.workflow import items, questions, stages
from matins.notify.endings import announce_unknown_writes
from matins.outcome import Outcome
from matins.runs import states
from matins.runs.spans import trace_ending
from matins.runs.write_back import write_back


def hand_on(tx: Transaction, run: Run) -> list[Ready]:
    """After any change to this run: whoever now needs a message."""
    if not (run.parent_id or run.has_children):
        return lock_queue.advance(tx, run.job, run.lock_name)
    lock_queue.free_if_deserted(tx, run.root_id)
    return [*items.take_ready(tx, run.root_id), *lock_queue.advance(tx, run.job, run.lock_name)]


def wake(tx: Transaction, run_id: str, why: str) -> None:
    """What the run waits for may have come. If it has not, the run just waits again."""
    run = runs.get(tx, run_id, lock=True)
    if run.state == "running":
        runs.note_wake(tx, run.id)
    if run.state != "waiting":
        return
    if run.parent_id:
        parent = runs.get(tx, run.parent_id, lock=True)
        if not parent.holds_lock:
            runs.note_wake(tx, run.id)
            wake(tx, parent.id, why)
            return
        if parent.state == "running":  # It may be about to let go of the name.
            runs.note_wake(tx, parent.id)
    requeue(tx, run, why)


def requeue(tx: Transaction, run: Run, why: str) -> None:
    states.change(tx, run, "wake", Outcome.later(why), None)


def after_child_moves(
    tx: Transaction, app: AppContext, child: Run, parent_id: str, outcome: Outcome
) -> None:
    if outcome.final:
        # Nothing may go on past a write that might have happened.
        fatal = not outcome.succeeded and (outcome.fatal or bool(writes.unknown(tx, [child.id])))
        stage_id, stopped = items.close(tx, child.id, succeeded=outcome.succeeded, fatal=fatal)
        spend.hand_to_parent(tx, parent_id, [child.id])
        items.start_next(tx, parent_id, stage_id)
        if stopped:
            cancel_children(tx, app, parent_id, "Another item failed.", [stage_id])
        if not outcome.succeeded:
            questions.withdraw(tx, [child.id])
    if outcome.state != "queued" and items.is_at_rest(tx, parent_id, child.id):
        wake(tx, parent_id, "Its children have come to rest.")


def after_parent_moves(tx: Transaction, app: AppContext, run: Run, outcome: Outcome) -> None:
    if outcome.final and not outcome.succeeded:
        questions.withdraw(tx, [run.id])
        if run.has_children:
            cancel_children(tx, app, run.id, f"Its parent is {outcome.verdict or outcome.state}.")
        for stage in stages.stop(tx, run.id):
            if version := app.versions.readable(tx, run.job, run.version):
                write_back(tx, version, run, stage)
    if run.has_children and outcome.state != "queued":
        spend.total_up(tx, run.id)


def cancel_children(
    tx: Transaction,
    app: AppContext,
    parent_id: str,
    why: str,
    stage_ids: Sequence[str] | None = None,
) -> None:
    """All of them or, of these stages, the ones that are in the middle of nothing."""
    if children := items.cancel(tx, parent_id, why, stage_ids):
        ids = [child.id for child in children]
        spend.hand_to_parent(tx, parent_id, ids)
        questions.withdraw(tx, ids)
        for child in children:
            announce_unknown_writes(tx, app, child)
            trace_ending(tx, app, child, Outcome(state="cancelled", reason="parent", headline=why))
