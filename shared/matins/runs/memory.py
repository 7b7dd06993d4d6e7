"""A job's memory: a small mapping that successful runs hand on."""

from typing import Any

from matins.app_context import AppContext
from matins.db.database import Transaction
from matins.db.execution import events
from matins.db.execution.runs import Run
from matins.db.registry import memories
from matins.db.registry.jobs import Version
from matins.notify.messages import Message, post
from matins.payloads import check_payload
from matins.redaction import redact_data
from matins.settings import Settings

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


def commit_memory(tx: Transaction, app: AppContext, run: Run, changes: Memory) -> None:
    """A key that has changed since the run started keeps its newer value.

    Otherwise a slow parallel run, or a retry from last week, would wind a cursor back.
    """
    version = app.versions.get(tx, run.job, run.version)
    tx.serialize("memory", run.job)
    initial, stored = version.job.memory.initial, memories.get(tx, run.job)
    seen, current = initial | (run.memory or {}), initial | (stored.value if stored else {})
    if stale := [key for key in changes if stored and current.get(key) != seen.get(key)]:
        events.add(tx, run.id, "memory", None, f"Kept the newer value of {', '.join(stale)}.")
    memory = merged(
        initial, current, redact_data({k: v for k, v in changes.items() if k not in stale})
    )
    if why := excess(memory, app.settings):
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
