"""Whether a run's ending is worth a message. Pure."""

from dataclasses import dataclass

from matins.db.registry.job_status import JobStatus
from matins.definitions.reporting import Notify
from matins.notify.findings.life import Changes
from matins.outcome import PARTIAL, Outcome

# Failures that the next slot would only repeat.
_PERMANENT = ("model_refused", "configuration", "missing_skill")


@dataclass(frozen=True)
class Decision:
    status: JobStatus
    news: bool = False
    problem: bool = False
    recovered: bool = False
    findings_only: bool = False  # But for them, there would be no message.


def decide(
    before: JobStatus, outcome: Outcome, notify: Notify, changes: Changes, *, on_the_clock: bool
) -> Decision:
    """For a run that is done or failed."""
    follows_findings = notify.when == "change" and not notify.fingerprint
    found = bool(changes.news) and (follows_findings or notify.when == "always")
    if outcome.state == "failed":
        # Off the clock, a template error is most likely one caller's bad input.
        permanent = outcome.reason in _PERMANENT or (
            outcome.reason == "template_error" and on_the_clock
        )
        streak = before.permanent_failures + 1 if permanent else 0
        status = JobStatus("failed", "failed", streak)
        return Decision(status, news=found, problem=before.trouble != "failed")
    if outcome.verdict == "blocked":
        return Decision(JobStatus("blocked", "blocked"), news=found, problem=True)

    changed = outcome.fingerprint != before.fingerprint
    if outcome.verdict == "no-op" and not before.trouble:
        # Having nothing to do is no recovery if nothing was wrong, or if it still is.
        changed &= before.fingerprint is not None and not (follows_findings and changes.open)
    worth_telling = {
        "always": True,
        "acted": outcome.verdict == "acted",
        "change": changed,
        "never": False,
    }[notify.when]
    if outcome.reason == PARTIAL:
        status = JobStatus(outcome.fingerprint, "blocked")
        return Decision(status, news=worth_telling or found, problem=True)
    recovered = before.trouble == "failed" or (
        before.trouble == "blocked" and (worth_telling or notify.when == "never")
    )
    return Decision(
        JobStatus(outcome.fingerprint),
        news=found or (worth_telling and not outcome.reported),
        # Whoever heard of the trouble hears of its end.
        problem=recovered,
        recovered=recovered,
        findings_only=not recovered and (outcome.reported or not worth_telling),
    )
