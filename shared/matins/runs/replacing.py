"""`overlap: replace`: a new run cancels those in its way."""

from matins.app_context import AppContext
from matins.db.database import Transaction
from matins.db.execution import lock_queue, runs
from matins.db.execution.runs import Ready, Run
from matins.db.registry.jobs import Version
from matins.notify.messages import Message, post
from matins.outcome import REPEATABLE_TRIGGERS, Outcome
from matins.runs import family
from matins.runs.transitions import move

_IN_A_ROW_TO_REPORT = 3


def make_way_for(tx: Transaction, app: AppContext, version: Version, new: Run) -> list[Ready]:
    """It queues behind any that must stay. Call this under the lock name's guard."""
    replaced = [old for old in lock_queue.lock_others(tx, new) if _gives_way(tx, old, new)]
    outcome = Outcome(
        state="cancelled", reason="replaced", headline=f"Replaced by run {new.id[:8]}."
    )
    for old in replaced:
        move(tx, app, old, "cancel", outcome, actor=None)
    before = max((old.replaces for old in replaced), default=0)
    # One that never started says nothing of how long the job takes.
    if in_a_row := before + any(old.started_at for old in replaced):
        runs.set_replaces(tx, new.id, in_a_row)
    if before < in_a_row == _IN_A_ROW_TO_REPORT:
        message = Message(
            event="message",
            reason="replaced",
            headline=f"{new.job} has had {in_a_row} runs in a row replaced before they finished.",
            details="Until one finishes, its work is not being done. Fire it less often, make it "
            "quicker, or set `overlap: skip`.",
        )
        post(tx, message.about(new), version, problem=True)
    return [ready for old in replaced for ready in family.hand_on(tx, old)]


def _gives_way(tx: Transaction, old: Run, new: Run) -> bool:
    """An event or a backfill will not come again, and another clock's run is other work."""
    return (
        old.trigger in REPEATABLE_TRIGGERS
        and not (new.slot and old.slot == new.slot)
        and not lock_queue.is_in_the_middle(tx, old)
    )
