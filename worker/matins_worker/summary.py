"""A run's summary for the next: its skills, its memory, and a fingerprint of what it found."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from matins.db.execution import events, steps
from matins.db.execution.steps import NOT_CALLS, Step, step_of
from matins.db.registry import job_status
from matins.definitions.catalogue import SkillSpec
from matins.definitions.job import Job
from matins.definitions.templates import evaluate, render
from matins.errors import TemplateError
from matins.outcome import Outcome
from matins_worker.agent.evidence import reads_left_failed
from matins_worker.findings import rules
from matins_worker.findings.excerpts import Excerpts
from matins_worker.runtime import Runtime
from matins_worker.tools.builtins import memory_changes


def note_skills(runtime: Runtime, skills: Mapping[str, SkillSpec]) -> None:
    """Record on the run which of its skills differ from those of the job's run before."""
    run, before = runtime.claim.run, runtime.claim.run.last_skills
    if run.catalogue is not None:
        return
    # Of what the model is offered and how a call is treated: moving a function changes nothing.
    hashes = {name: _hash(vars(s) | {"file": None, "origin": None}) for name, s in skills.items()}
    runtime.journal.catalogue = _hash(hashes)
    if before == hashes:
        return
    changes = None if before is None else _changes(before, hashes)
    runtime.journal.defer(lambda sql: job_status.note_skills(sql, run, hashes, changes))
    if changes:
        note = "; ".join(f"{how} {', '.join(names)}" for how, names in changes.items() if names)
        since = f"Since the last run: {note}."
        runtime.journal.defer(lambda sql: events.add(sql, run.id, "skills", None, since))


def _changes(before: Mapping[str, str], now: Mapping[str, str]) -> dict[str, list[str]]:
    return {
        "added": sorted(now.keys() - before.keys()),
        "removed": sorted(before.keys() - now.keys()),
        "changed": sorted(name for name in now.keys() & before.keys() if now[name] != before[name]),
    }


def successful_calls(runtime: Runtime) -> list[Step]:
    """The run's and its children's, oldest first."""
    claim = runtime.claim
    calls = [
        s for s in runtime.journal.evidence() if s.kind not in NOT_CALLS and s.status != "error"
    ]
    if not claim.run.has_children:
        return calls
    of_children = claim.query(lambda db: steps.calls_of_children(db, claim.run.id))
    return steps.interleaved(calls, of_children)


def with_summary(
    runtime: Runtime, names: Mapping[str, Any], outcome: Outcome, skipped: Collection[str]
) -> Outcome:
    """A successful outcome, with all that commits beside its verdict."""
    calls = successful_calls(runtime)
    job = runtime.claim.version.job
    wrote = [step for step in calls if step.is_fresh_write]
    keys = sorted({(step.key, step.name) for step in calls if step.key})
    names = {
        **names,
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
            found = runtime.claim.run.id
            outcome = replace(outcome, details=f"{outcome.details or ''}\n\n{error}".strip())
    statements = list(outcome.statements)
    if job.findings:
        own = runtime.journal.steps()
        whole = not (outcome.fell_short or runtime.journal.has_reused or reads_left_failed(own))
        since = min((step.started_at for step in calls), default=runtime.claim.now())
        excerpts = Excerpts(calls, job.graph.what_skills_gave(names["steps"]))
        statements.append(
            rules.state(
                job.findings, names, excerpts, since, thorough=whole, besides=outcome.statements
            )
        )
    only_messages = bool(job.steps) and all(step.is_message for step in wrote)
    reported = not outcome.fell_short and _has_reported(wrote, job, skipped, outcome)
    fingerprint: str | None = _hash([found, outcome.fell_short] if outcome.fell_short else found)
    if reported and only_messages and not (keys or job.notify.fingerprint):
        fingerprint = None  # It decides for itself when to speak, so its next silence is no news.
    return replace(
        outcome,
        fingerprint=fingerprint,
        memory=memory_changes(calls) | evaluate("memory.save", job.memory.save, names),
        handled_items=runtime.journal.handles_items or runtime.claim.run.has_children,
        reported=reported,
        statements=statements,
    )


def _has_reported(wrote: list[Step], job: Job, skipped: Collection[str], outcome: Outcome) -> bool:
    """A message that came before the last write, or the last step, cannot have told of it."""
    if not (wrote and wrote[-1].is_message):
        return False
    later = job.graph.after(step_of(wrote[-1].position))
    return outcome.stock_headline or all(step.id in skipped for step in later)


def _hash(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]
