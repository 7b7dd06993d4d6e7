"""What one run passes to the next: its skills, its memory, and a fingerprint of what it found."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import replace

from matins.errors import TemplateError
from matins.runs.outcome import Outcome
from matins.store.database import Transaction
from matins.store.execution import events, leases, runs
from matins.store.execution.steps import Step
from matins.store.register import standings
from matins.workspace.catalogue import SkillSpec
from matins.workspace.job import Job
from matins.workspace.templates import evaluate, render
from matins_worker.attempt import Attempt
from matins_worker.calls.builtins import memory_changes


def note_skills(attempt: Attempt, skills: Mapping[str, SkillSpec]) -> None:
    """Record on the run which of its skills differ from those of the job's run before."""
    run = attempt.run
    if run.catalogue is not None:
        return
    # Of what the model is offered and how a call is treated: moving a function changes nothing.
    hashes = {name: _hash(vars(s) | {"file": None, "origin": None}) for name, s in skills.items()}
    digest = _hash(hashes)

    def record(tx: Transaction) -> None:
        leases.require(tx, run)
        before = standings.swap_skills(tx, run.job, hashes)
        changes = None
        if before is not None and before != hashes:
            changes = {
                "added": sorted(hashes.keys() - before.keys()),
                "removed": sorted(before.keys() - hashes.keys()),
                "changed": sorted(
                    n for n in hashes.keys() & before.keys() if hashes[n] != before[n]
                ),
            }
            note = "; ".join(f"{how} {', '.join(names)}" for how, names in changes.items() if names)
            events.add(tx, run.id, "skills", None, f"Since the last run: {note}.")
        runs.set_catalogue(tx, run, digest, changes)

    if not attempt.durably(lambda db: runs.keep_catalogue(db, run, digest, hashes)):
        attempt.atomically(record)


def hand_over(attempt: Attempt, outcome: Outcome) -> Outcome:
    """A successful outcome, with all that commits beside its verdict."""
    job = attempt.version.job
    calls = attempt.all_calls
    wrote = [step for step in calls if step.is_fresh_write]
    keys = sorted({(step.key, step.name) for step in calls if step.key})
    names = attempt.names | {
        "results": {step.name: step.result for step in calls},
        "keys": [key for key, _ in keys],
        "verdict": outcome.verdict,
        "headline": outcome.headline,
        "details": outcome.details,
        "output": outcome.output,
    }
    found: object = keys or outcome.verdict
    if job.notify.fingerprint:
        try:
            found = render("notify.fingerprint", job.notify.fingerprint, names)
        except TemplateError as error:  # Better one message too many than a change unreported.
            found = attempt.run.id
            outcome = replace(outcome, details=f"{outcome.details or ''}\n\n{error}".strip())
    return replace(
        outcome,
        fingerprint=_hash([found, outcome.fell_short] if outcome.fell_short else found),
        memory=memory_changes(calls) | evaluate("memory.save", job.memory.save, names),
        reported=bool(wrote) and _is_the_report(wrote[-1], job) and not outcome.fell_short,
    )


def _is_the_report(last_write: Step, job: Job) -> bool:
    """One that came before the last write, or the last step, cannot have told of it."""
    step_id = re.split(r"[@/]", last_write.position.rpartition(":")[2])[0]
    sent = (last_write.name, last_write.result) == ("notify", {"queued": True})
    return sent and step_id == list(job.graph.steps)[-1]


def _hash(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]
