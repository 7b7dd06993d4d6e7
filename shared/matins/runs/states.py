"""Every change of state that a run can make. docs/concepts.md has the same table."""

from typing import Literal, NamedTuple

from matins.db.database import Transaction
from matins.db.execution import runs
from matins.db.execution.runs import Run
from matins.outcome import Outcome, State

Event = Literal["admit", "claim", "release", "rescue", "wake", "cancel", "retry"]


class Transition(NamedTuple):
    before: tuple[State | None, ...]  # None is a run that does not exist yet.
    after: tuple[State, ...]


TRANSITIONS: dict[Event, Transition] = {
    "admit": Transition((None, "skipped"), ("queued", "waiting", "skipped", "failed")),
    "claim": Transition(("queued",), ("running",)),
    "release": Transition(("running",), ("queued", "waiting", "done", "failed")),
    "rescue": Transition(("running",), ("queued", "failed")),
    "wake": Transition(("waiting",), ("queued",)),
    "cancel": Transition(("queued", "running", "waiting"), ("cancelled",)),
    "retry": Transition(("done", "failed", "cancelled"), ("queued",)),
}


def allows(event: Event, run: Run) -> bool:
    return run.state in TRANSITIONS[event].before


def change(tx: Transaction, run: Run, event: Event, outcome: Outcome, actor: str | None) -> None:
    """`run` is its row as it stands, under its lock name's guard.

    Admission, a claim, and a parent's change to many children are each one statement of their own.
    """
    if not (allows(event, run) and outcome.state in TRANSITIONS[event].after):
        raise ValueError(f"`{event}` cannot take a run from {run.state} to {outcome.state}")
    runs.set_state(tx, run.id, outcome, actor)
