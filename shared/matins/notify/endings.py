"""The messages that a run's change of state calls for, queued in the same transaction."""

from matins.app_context import AppContext
from matins.db.database import Transaction
from matins.db.execution import runs, writes
from matins.db.execution.runs import Run
from matins.db.system import outbox
from matins.notify.messages import Message, post
from matins.notify.results import announce_result
from matins.notify.written import call_in_brief
from matins.outcome import Outcome


def announce_ending(tx: Transaction, app: AppContext, run: Run, outcome: Outcome) -> None:
    if outcome.state in ("done", "failed"):
        announce_result(tx, app.versions.readable(tx, run.job, run.version), run, outcome)
    else:
        outbox.stop_waiting(tx, run.id)
    announce_wait_or_doubt(tx, app, run, outcome)


def announce_wait_or_doubt(tx: Transaction, app: AppContext, run: Run, outcome: Outcome) -> None:
    """All that a child has to tell: it sends no verdict."""
    if outcome.state == "waiting" and outcome.reason == "daily_limit":
        version = app.versions.readable(tx, run.job, run.version)
        message = Message(event="message", reason="daily_limit", headline=str(outcome.headline))
        once = ("daily_limit", run.job, tx.now().date())
        post(tx, message.about(runs.get(tx, run.root_id)), version, problem=True, once=once)
    if outcome.waits_for:
        _announce_unknown(tx, app, run, writes.get(tx, outcome.waits_for))
    elif outcome.final and not outcome.succeeded:
        announce_unknown_writes(tx, app, run)


def announce_unknown_writes(tx: Transaction, app: AppContext, run: Run) -> None:
    for write in writes.unknown(tx, [run.id]):
        _announce_unknown(tx, app, run, write)


def _announce_unknown(tx: Transaction, app: AppContext, run: Run, write: writes.Write) -> None:
    message = Message(
        event="unknown_write",
        headline=f"Nobody knows whether {write.skill} happened.",
        details=f"{write.error or 'Its worker was lost during the call.'}\n\nFind out, then run "
        f"`matins resolve {run.id[:8]}` with `--happened` or `--did-not-happen`. If a later step "
        "needs its result, add `--result JSON`.",
        writes=(call_in_brief(write.skill, write.arguments) + ": unknown",),
    )
    # Many runs can park on one keyed write. It is news again only if it has been sent again.
    once = ("unknown", write.id, write.sender_run, write.sender_epoch)
    version = app.versions.readable(tx, run.job, run.version)
    post(tx, message.about(runs.get(tx, run.root_id)), version, problem=True, once=once)
