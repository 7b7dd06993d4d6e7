"""A job's memory: a small mapping that successful runs hand on."""

from dataclasses import replace
from typing import Any

from matins.errors import MatinsError
from matins.fleet import Fleet
from matins.notify.messages import Message, post
from matins.payloads import check_payload
from matins.redaction import redact_data
from matins.settings import Settings
from matins.store.database import Transaction
from matins.store.execution import events
from matins.store.execution.runs import Run
from matins.store.register import memories
from matins.store.register.jobs import Version
from matins.store.upkeep import audit

Memory = dict[str, Any]


def merged(initial: Memory, memory: Memory, changes: Memory) -> Memory:
    """A null takes its key back to the initial value, or else removes it."""
    return initial | {
        k: v for k, v in (memory | changes).items() if v is not None or k not in changes
    }


def excess(memory: Memory, settings: Settings) -> str | None:
    """Why this cannot be stored, if it cannot."""
    try:
        check_payload(memory, max_bytes=settings.max_memory_bytes, max_depth=settings.max_depth)
    except ValueError as error:
        return str(error)
    return None


def commit_memory(tx: Transaction, fleet: Fleet, run: Run, changes: Memory) -> None:
    """A key that has changed since the run started keeps its newer value.

    Otherwise a slow parallel run, or a retry from last week, would wind a cursor back.
    """
    version = fleet.versions.get(tx, run.job, run.version)
    tx.serialize("memory", run.job)
    initial, stored = version.job.memory.initial, memories.get(tx, run.job)
    seen, current = initial | (run.memory or {}), initial | (stored.value if stored else {})
    if stale := [key for key in changes if stored and current.get(key) != seen.get(key)]:
        events.add(tx, run.id, "memory", None, f"Kept the newer value of {', '.join(stale)}.")
    memory = merged(
        initial, current, redact_data({k: v for k, v in changes.items() if k not in stale})
    )
    if why := excess(memory, fleet.settings):
        events.add(tx, run.id, "memory", None, f"Not saved: {why}.")
        alert_memory_full(tx, version, run, why)
    else:
        memories.put(tx, run.job, memory, f"run {run.id}", version.job.memory.expires)


def alert_memory_full(tx: Transaction, version: Version, run: Run, why: str) -> None:
    message = Message(
        event="message",
        reason="memory_full",
        headline=f"The memory of {run.job} is full, and a run could not save to it.",
        details=f"With the change, {why}. Trim it with `matins memory {run.job} --set`.",
    )
    post(tx, message.about(run), version, problem=True, once=("memory", run.job, tx.now().date()))


def read_memory(fleet: Fleet, job: str) -> memories.Stored:
    initial = fleet.versions.current(fleet.db, job).job.memory.initial
    stored = memories.get(fleet.db, job) or memories.Stored({})
    return replace(stored, value=initial | stored.value)


def set_memory(fleet: Fleet, job: str, memory: Memory | None, *, by: str) -> None:
    """Replace it, or with None, go back to the job file's initial value."""
    if memory is not None and (why := excess(memory, fleet.settings)):
        raise MatinsError(f"the memory was refused: {why}")
    with fleet.db.transaction() as tx:
        lasts = fleet.versions.current(tx, job).job.memory.expires
        tx.serialize("memory", job)
        # A reset leaves a row too, so that a run in flight sees that the memory has changed.
        memories.put(tx, job, redact_data(memory or {}), by, lasts)
        audit.add(tx, by, "memory", job, note="reset" if memory is None else "set")
