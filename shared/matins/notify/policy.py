"""Whether a run's ending is worth a message. Pure."""

from dataclasses import dataclass

from matins.db.registry.job_status import JobStatus
from matins.outcome import PARTIAL, Outcome

# Failures that the next slot would only repeat.
_PERMANENT = ("model_refused", "configuration", "missing_skill")


@dataclass(frozen=True)
class Decision:
    status: JobStatus
    news: bool = False
    problem: bool = False
    recovered: bool = False


def decide(before: JobStatus, outcome: Outcome, when: str, *, on_the_clock: bool) -> Decision:
    """For a run that is done or failed."""
    if outcome.state == "failed":
        # Off the clock, a template error is most likely one caller's bad input.
        permanent = outcome.reason in _PERMANENT or (
            outcome.reason == "template_error" and on_the_clock
        )
        streak = before.permanent_failures + 1 if permanent else 0
        return Decision(JobStatus("failed", "failed", streak), problem=before.trouble != "failed")
    if outcome.verdict == "blocked":
        return Decision(JobStatus("blocked", "blocked"), problem=True)

    fingerprint = outcome.fingerprint or outcome.verdict
    first_no_op = before.fingerprint is None and outcome.verdict == "no-op"
    worth_telling = {
        "always": True,
        "acted": outcome.verdict == "acted",
        "change": fingerprint != before.fingerprint and not first_no_op,
    }[when]
    if outcome.reason == PARTIAL:
        return Decision(JobStatus(fingerprint, "blocked"), news=worth_telling, problem=True)
    recovered = before.trouble == "failed" or (before.trouble == "blocked" and worth_telling)
    return Decision(
        JobStatus(fingerprint),
        news=worth_telling and not outcome.reported,
        # Whoever heard of the trouble hears of its end.
        problem=recovered,
        recovered=recovered,
    )
