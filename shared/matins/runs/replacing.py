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
    others = lock_queue.lock_others(tx, new)
    replaced = [old for old in others if _can_be_replaced(tx, version, old, new)]
    waits = [since for old in replaced if (since := lock_queue.waiting_since(tx, old.id))]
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
    handed_on = [ready for old in replaced for ready in family.hand_on(tx, old)]
    for since in waits:  # Or a job that no worker gets to would never have waited long.
        lock_queue.backdate(tx, new.id, since)
    return handed_on


def _can_be_replaced(tx: Transaction, version: Version, old: Run, new: Run) -> bool:
    """Only a run whose work the new one will do."""
    if old.trigger not in REPEATABLE_TRIGGERS or lock_queue.is_in_the_middle(tx, old):
        return False
    if old.slot is None:
        return True
    if old.trigger != "clock" or old.slot == new.slot:
        return False
    clocks = version.job.schedules(version.name)
    if any(each.variant for each in clocks) and old.input != new.input:
        return False
    # With `each`, a slot that was fired after the next had come makes up for an outage.
    following = ((each.clock.next(old.slot), each.offset) for each in clocks)
    is_late = all(slot and slot + offset <= old.created_at for slot, offset in following)
    return not (version.job.missed == "each" and is_late)
