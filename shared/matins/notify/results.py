"""The one message of a run that is done or has failed, if it is worth one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from matins.db.database import Transaction
from matins.db.execution.runs import Run
from matins.db.registry import job_status, switches
from matins.db.registry.job_status import JobStatus
from matins.db.registry.jobs import Version
from matins.db.system import audit, outbox
from matins.definitions.reporting import Notify
from matins.notify.findings import tracking, wording
from matins.notify.findings.life import Changes
from matins.notify.messages import Message, channels_for, letter_for, post
from matins.notify.policy import Decision, decide
from matins.notify.written import writes_in_brief
from matins.outcome import Outcome

_FAILURES_TO_PAUSE = 5


def announce_result(tx: Transaction, version: Version | None, run: Run, outcome: Outcome) -> None:
    notify = version.job.notify if version else Notify()
    changes = tracking.record(tx, version, run, outcome) if version else Changes()
    on_the_clock = run.trigger == "clock"
    decision = _decide_and_save(
        tx,
        run,
        partial(decide, outcome=outcome, notify=notify, changes=changes, on_the_clock=on_the_clock),
    )
    has_news = bool(changes.news) or (
        decision.news
        and (outcome.verdict == "acted" or notify.when == "always" or bool(notify.fingerprint))
    )
    if version and version.instance_of and decision.problem:  # Its group tells of the rest.
        decision = replace(decision, news=decision.news and has_news)
    told = channels_for(notify, news=decision.news, problem=decision.problem)
    message = _result(run, outcome, decision, changes)
    waiting = [] if outcome.verdict == "no-op" else outbox.stop_waiting(tx, run.id)
    if waiting and outcome.reported and decision.news and not decision.problem:
        # It has a report of its own, and one run sends one message.
        report = max(waiting, key=lambda each: each.serial)
        with_findings = replace(Message(**report.body), findings=message.findings)
        outbox.reword(tx, report.message, letter_for(with_findings, version))
    elif told:
        whole = replace(message, writes=writes_in_brief(tx, run)).with_files_of(tx, run)
        post(tx, whole, version, news=decision.news, problem=decision.problem, alone=has_news)
    if version:
        tracking.tell_escalations(tx, version, changes, run, besides=told)
    failures = decision.status.permanent_failures
    if failures >= _FAILURES_TO_PAUSE and version and version.job.schedules(run.job):
        why = f"its last {failures} runs failed for a cause that will not pass by itself."
        pause_and_say_so(tx, run.job, version, why, f"Fix this: {outcome.headline}")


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


def _decide_and_save(tx: Transaction, run: Run, weigh: Callable[[JobStatus], Decision]) -> Decision:
    own = job_status.of_scope(tx, run.job, run.scope) if run.scope else None

    def against(whole: JobStatus) -> tuple[Decision, JobStatus]:
        """Failures stay the whole job's: a model that is down fails every scope at once."""
        if own is None:
            return (decision := weigh(whole)), decision.status
        trouble = "failed" if whole.trouble == "failed" else own.trouble
        decision = weigh(replace(whole, fingerprint=own.fingerprint, trouble=trouble))
        failed = decision.status.trouble == "failed"
        return decision, decision.status if failed else JobStatus()

    # Most runs leave it as it was, and those need not wait for each other's commits.
    decision, after = against(before := job_status.get(tx, run.job))
    if after != before or decision.problem:
        decision, after = against(job_status.lock(tx, run.job))
        job_status.save(tx, run.job, after)
    if own and decision.status.trouble != "failed":
        job_status.save_scope(tx, run.job, run.scope, decision.status)
    return decision


def _result(run: Run, outcome: Outcome, decision: Decision, changes: Changes) -> Message:
    headline, details, lists = str(outcome.headline), outcome.details, changes.as_json()
    if decision.recovered and outcome.reported:
        headline, details = f"{run.job} is working again.", None
    elif changes.news and (outcome.stock_headline or outcome.reported):
        headline, details = wording.headline(lists), None
    return Message(
        event="verdict" if outcome.verdict else "failed",
        headline=headline,
        details=details,
        verdict=outcome.verdict,
        reason=outcome.reason,
        recovered=decision.recovered,
        findings=lists,
        findings_only=decision.findings_only,
    ).about(run)
