"""The two rules that every write obeys, whoever carries it out."""

from dataclasses import replace

from matins.runs.outcome import Outcome
from matins.store.execution.steps import NewStep
from matins_worker.attempt import Attempt, Stop


def as_repeat(attempt: Attempt, step: NewStep) -> NewStep | None:
    """The step as a duplicate, if the run has made this very call with no other write since."""
    for made in reversed(attempt.journal.values()):
        if made.kind == "write" and made.status in ("ok", "unchanged"):
            same = (made.name, made.arguments) == (step.name, step.arguments)
            return replace(step, status="duplicate", result=made.result) if same else None
    return None


def require_room_to_write(attempt: Attempt, skill: str) -> None:
    limit = attempt.version.job.limits.writes
    if sum(s.is_fresh_write for s in attempt.journal.values()) >= limit:
        headline = f"Stopped before {skill}, at the run's limit of {limit} writes."
        raise Stop(Outcome.blocked("write_limit", headline))
