"""The messages that a run's change of state calls for, queued in the same transaction."""

from functools import partial

from matins.app_context import AppContext
from matins.db.database import Transaction
from matins.db.execution import runs, writes
from matins.db.execution.runs import Run
from matins.db.registry import job_status, switches
from matins.db.registry.jobs import Version
from matins.db.system import audit
from matins.notify.messages import Message, post
from matins.notify.policy import decide
from matins.notify.written import call_in_brief, writes_in_brief
from matins.outcome import Outcome

_FAILURES_TO_PAUSE = 5


def announce_ending(tx: Transaction, app: AppContext, run: Run, outcome: Outcome) -> None:
    if outcome.state in ("done", "failed"):
        _announce_result(tx, app.versions.readable(tx, run.job, run.version), run, outcome)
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


def pause_and_say_so(
    tx: Transaction, job: str, version: Version | None, why: str, details: str
) -> None:
    if switches.turn_on(tx, "pause", job, "matins", why):
        audit.add(tx, "matins", "pause", job, note=why)
        message = Message(
            event="message",
            reason="paused",
            job=job,
            headline=f"{job} is paused: {why}",
            details=f"{details}\n\nThen run `matins resume {job}`.",
        )
        post(tx, message, version, problem=True)


def _announce_result(tx: Transaction, version: Version | None, run: Run, outcome: Outcome) -> None:
    when = version.job.notify.when if version else "change"
    weigh = partial(decide, outcome=outcome, when=when, on_the_clock=run.trigger == "clock")
    # Most runs leave it as it was, and those need not wait for each other's commits.
    before = job_status.get(tx, run.job)
    if (decision := weigh(before)).status != before or decision.problem:
        decision = weigh(job_status.lock(tx, run.job))
        job_status.save(tx, run.job, decision.status)
    if decision.news or decision.problem:
        headline, details = str(outcome.headline), outcome.details
        if decision.recovered and outcome.reported:
            headline, details = f"{run.job} is working again.", None
        message = Message(
            event="verdict" if outcome.verdict else "failed",
            headline=headline,
            details=details,
            verdict=outcome.verdict,
            reason=outcome.reason,
            recovered=decision.recovered,
            writes=writes_in_brief(tx, run),
        )
        post(tx, message.about(run), version, news=decision.news, problem=decision.problem)
    failures = decision.status.permanent_failures
    if failures >= _FAILURES_TO_PAUSE and version and version.job.schedules(run.job):
        why = f"its last {failures} runs failed for a cause that will not pass by itself."
        pause_and_say_so(tx, run.job, version, why, f"Fix this: {outcome.headline}")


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
