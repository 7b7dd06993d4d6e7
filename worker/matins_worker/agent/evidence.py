"""What an agent's calls so far permit it to do, and what went wrong with them. Pure."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import accumulate

from matins.db.execution.steps import NewStep, Step
from matins.definitions.catalogue import script_name
from matins.outcome import PARTIAL, Outcome
from matins_worker.skills.builtins import BUILTINS
from matins_worker.skills.signature import BAD_ARGUMENTS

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


def first_failure(steps: Sequence[Step], kinds: Collection[str] = ("read", "write")) -> Step | None:
    """The first failed call of these kinds that no later one has put right."""
    turns = accumulate(step.kind == "model" for step in steps)
    calls = [(step, turn) for step, turn in zip(steps, turns, strict=True) if step.kind in kinds]
    for index, (step, turn) in enumerate(calls):
        if step.status == "error" and not any(
            _puts_right(later, step, seen=its_turn > turn) for later, its_turn in calls[index:]
        ):
            return step
    return None


def reads_left_failed(steps: Sequence[NewStep]) -> bool:
    """Stricter than `first_failure`: that one host has answered says nothing of another."""
    reads = [step for step in steps if step.kind == "read"]
    return any(
        not any(
            later.name == read.name
            and later.status == "ok"
            and (later.arguments == read.arguments or str(read.error).startswith(BAD_ARGUMENTS))
            for later in reads[index:]
        )
        for index, read in enumerate(reads)
        if read.status == "error"
    )


def _puts_right(later: Step, failure: Step, *, seen: bool) -> bool:
    """Other arguments count as a correction, if the model had `seen` the error by then."""
    if later.name != failure.name or later.status == "error":
        return False
    if failure.failed_partway:
        return script_name(later.arguments) == script_name(failure.arguments)
    return later.kind == "read" or seen or later.arguments == failure.arguments


def with_cause(outcome: Outcome, steps: Sequence[Step]) -> Outcome:
    """A limit, or a model's muddle, is often only what came of a failed call. And a success is
    only partial while a write that the model asked for stands failed, whatever it says.
    """
    if outcome.verdict == "blocked" and (failure := first_failure(steps)):
        return replace(outcome, headline=f"{_cause(failure)} {outcome.headline}")
    if outcome.succeeded and (failure := first_failure(steps, ["write"])):
        headline = f"{_cause(failure)} The agent went on: {outcome.headline}"
        return replace(outcome, headline=headline, reason=PARTIAL, fell_short=[failure.name])
    return outcome


def _cause(failure: NewStep) -> str:
    error = " ".join(str(failure.error).split()).rstrip(".")
    error = f"{error}." if len(error) <= _CAUSE_CHARS else f"{error[:_CAUSE_CHARS]}…"
    return f"{failure.name} failed: {error}"
