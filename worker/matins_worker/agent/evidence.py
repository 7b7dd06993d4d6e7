"""What an agent's calls so far permit it to do, and what went wrong with them. Pure."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from matins.db.execution.steps import NewStep
from matins.outcome import PARTIAL, Outcome
from matins_worker.skills.builtins import BUILTINS

_CAUSE_CHARS = 200


def missing_evidence(requires: Sequence[str], steps: Collection[NewStep]) -> list[str]:
    seen = {step.name for step in steps if step.kind != "model" and step.status != "error"}
    return [name for name in requires if name not in seen]


def lacks_evidence(requires: Sequence[str], steps: Collection[NewStep]) -> str | None:
    """Why no verdict but `blocked` can rest on these steps."""
    if missing := missing_evidence(requires, steps):
        return f"The agent finished with no result from {', '.join(missing)}."
    # Its own notes and messages say nothing of the world.
    calls = [s for s in steps if s.kind in ("read", "write") and s.name not in BUILTINS]
    if any(call.status != "error" for call in calls):
        return None
    if any(call.kind == "read" for call in calls):
        return "The agent finished, but no read had worked."
    if any(call.failed_partway for call in calls):
        return "The agent finished, but no script had succeeded."
    return None


def why_no_write(
    name: str, requires: Sequence[str], steps: Collection[NewStep], beside: Collection[NewStep]
) -> str | None:
    """`beside` are the calls before it in its own turn, whose results the model has not seen."""
    if missing := missing_evidence([other for other in requires if other != name], steps):
        return f"No write until {', '.join(missing)} has succeeded."
    for step in beside:
        if step.kind == "read" and step.name in requires:
            return (
                f"Nothing was done: you had not yet seen the result of {step.name}. "
                "Read it, then make only the calls that it gives you a reason for."
            )
    return None


def first_failure(steps: Sequence[NewStep]) -> NewStep | None:
    """The first failed call to a skill that has not worked since."""
    failures: dict[str, NewStep] = {}
    for step in (step for step in steps if step.kind in ("read", "write")):
        if step.status == "error":
            failures.setdefault(step.name, step)
        else:
            failures.pop(step.name, None)
    return next(iter(failures.values()), None)


def with_cause(outcome: Outcome, steps: Sequence[NewStep]) -> Outcome:
    """A limit, or a model's muddle, is often only what came of a failed call. And a success is
    only partial while a write that the model asked for stands failed, whatever it says.
    """
    if outcome.verdict == "blocked" and (failure := first_failure(steps)):
        return replace(outcome, headline=f"{_cause(failure)} {outcome.headline}")
    if outcome.succeeded and (failure := first_failure([s for s in steps if s.kind == "write"])):
        headline = f"{_cause(failure)} The agent went on: {outcome.headline}"
        return replace(outcome, headline=headline, reason=PARTIAL, fell_short=[failure.name])
    return outcome


def _cause(failure: NewStep) -> str:
    error = " ".join(str(failure.error).split()).rstrip(".")
    error = f"{error}." if len(error) <= _CAUSE_CHARS else f"{error[:_CAUSE_CHARS]}…"
    return f"{failure.name} failed: {error}"
