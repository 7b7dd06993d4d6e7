"""The rules that every write obeys, whoever carries it out."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from matins.db.database import Transaction
from matins.db.execution import spend
from matins.db.execution.steps import NewStep, Step
from matins.definitions.catalogue import SkillSpec, script_name
from matins.outcome import Outcome
from matins.redaction import MASK
from matins.runs.firing import MAX_KEY_CHARS
from matins_worker.claim import Claim, Stop
from matins_worker.journal import Journal
from matins_worker.skills.host import Host

_WAIT_FOR_HOLDERS = timedelta(milliseconds=500)


@dataclass(frozen=True)
class Checked:
    """A call to a write skill, and the step that stands in for it if it must not be made."""

    step: NewStep
    instead: NewStep | None = None
    crashed: bool = False


def check_write(
    claim: Claim, journal: Journal, host: Host, position: str, skill: SkillSpec, arguments: Any
) -> Checked:
    step = NewStep(kind="write", name=skill.name, arguments=arguments)
    last = last_write(claim, journal, position, skill.name)
    earlier = last and journal.given.get(last.position, last.arguments)
    journal.given[position] = arguments
    prepared = host.prepare(skill, arguments, claim.allow(skill.timeout), earlier)
    if not prepared.succeeded:
        refusal = replace(step, status="error", error=prepared.message)
        return Checked(step, refusal, crashed=prepared.status == "error")
    step = replace(step, arguments=prepared.value["arguments"], key=prepared.value["key"])
    if instead := _as_unsendable(step) or _as_failed_before(claim, journal, position, step):
        return Checked(step, instead)
    if last and prepared.value["repeats"]:
        return Checked(step, replace(step, status="duplicate", result=last.result))
    return Checked(step)


def last_write(claim: Claim, journal: Journal, position: str, skill: str) -> Step | None:
    """The one that this call would be a duplicate of, if their arguments are the same."""
    for made in reversed(journal.steps()):
        if made.kind == "write" and made.status in ("ok", "unchanged"):
            follows = made.name == skill and _follows_directly(claim, made.position, position)
            return made if follows else None
    return None


def _as_unsendable(step: NewStep) -> NewStep | None:
    if MASK in str(step.arguments):
        error = f"Nothing was done: the arguments hold {MASK}, which would be written as it is."
        return replace(step, status="error", error=error)
    if len(step.key or "") > MAX_KEY_CHARS:
        error = f"Nothing was done: its key is over the limit of {MAX_KEY_CHARS} characters."
        return replace(step, status="error", error=error, key=None)
    return None


def _command(script: NewStep) -> object:
    given = script.arguments
    return script_name(given), list(given.get("args", ())), given.get("cwd") == "workspace"


def _as_failed_before(
    claim: Claim, journal: Journal, position: str, step: NewStep
) -> NewStep | None:
    """Until an operator retries the run."""
    for made in journal.steps():
        if (
            made.failed_partway
            and made.name == step.name
            and _command(made) == _command(step)
            and made.retry == claim.run.retry
            and _follows_directly(claim, made.position, position)
        ):
            why = "Not run again: this very call has failed, and may have done part of its work."
            return replace(step, status="error", error=f"{why} {made.error}")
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
