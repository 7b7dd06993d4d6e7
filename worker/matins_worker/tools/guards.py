"""The rules that every write obeys, whoever carries it out."""

from dataclasses import replace
from datetime import timedelta

from matins.db.database import Transaction
from matins.db.execution import spend
from matins.db.execution.steps import NewStep
from matins.outcome import Outcome
from matins.redaction import MASK
from matins.runs.firing import MAX_KEY_CHARS
from matins_worker.claim import Claim, Stop
from matins_worker.journal import Journal

_WAIT_FOR_HOLDERS = timedelta(milliseconds=500)


def as_unsendable(step: NewStep) -> NewStep | None:
    """The step as an error, if its call must not be made as it stands."""
    if MASK in str(step.arguments):
        error = f"Nothing was done: the arguments hold {MASK}, which would be written as it is."
        return replace(step, status="error", error=error)
    if len(step.key or "") > MAX_KEY_CHARS:
        error = f"Nothing was done: its key is over the limit of {MAX_KEY_CHARS} characters."
        return replace(step, status="error", error=error, key=None)
    return None


def as_repeat(claim: Claim, journal: Journal, position: str, step: NewStep) -> NewStep | None:
    """The step as a duplicate, if the run has made this very call with no other write since."""
    for made in reversed(journal.steps()):
        if made.kind == "write" and made.status in ("ok", "unchanged"):
            same = (made.name, made.arguments) == (step.name, step.arguments)
            if same and _follows_directly(claim, made.position, position):
                return replace(step, status="duplicate", result=made.result)
            return None
    return None


def _follows_directly(claim: Claim, earlier: str, later: str) -> bool:
    """Between two steps a child may have written, and work that is sent back is to be redone."""
    scopes = {position.partition("/")[0] for position in (earlier, later)}
    iterations = {scope.partition("@")[2] for scope in scopes}
    return len(scopes) == 1 or (len(iterations) == 1 and not claim.run.has_children)


def reserve_write(tx: Transaction, claim: Claim, skill: str) -> None:
    """Stops the run unless its own limit, and its step's, have room for one more."""
    run, limit = claim.run, claim.version.job.limits.writes
    if run.parent_id:
        tx.serialize("writes", run.parent_id)
    writes = spend.writes_made(tx, run)
    step_limit = claim.own_step.limits.writes if claim.own_step else None
    made = writes.of_family + (spend.writes_left_pending(tx, run.parent_id) if run.parent_id else 0)
    if made >= limit:
        headline = f"Stopped before {skill}, at the run's limit of {limit} writes."
        raise Stop(replace(Outcome.blocked("write_limit", headline), fatal=True))
    if step_limit is not None and writes.own >= step_limit:
        headline = f"Stopped before {skill}, at the step's limit of {step_limit} writes."
        raise Stop(Outcome.blocked("write_limit", headline))
    if made + writes.held >= limit:  # Some of those may yet change nothing.
        raise Stop(Outcome.later("Waiting for other items' writes to end.", _WAIT_FOR_HOLDERS))
    if run.parent_id:
        spend.hold_write(tx, run)
