"""Reading and replacing a job's memory by hand."""

from dataclasses import replace

from matins.app_context import AppContext
from matins.db.registry import memories
from matins.db.system import audit
from matins.errors import MatinsError
from matins.redaction import redact_data
from matins.runs.memory import Memory, excess


def read_memory(app: AppContext, job: str) -> memories.Stored:
    initial = app.versions.current(app.db, job).job.memory.initial
    stored = memories.get(app.db, job) or memories.Stored({})
    return replace(stored, value=initial | stored.value)


def set_memory(app: AppContext, job: str, memory: Memory | None, *, by: str) -> None:
    """Replace it, or with None, go back to the job file's initial value."""
    if memory is not None and (why := excess(memory, app.settings)):
        raise MatinsError(f"the memory was refused: {why}")
    with app.db.transaction() as tx:
        lasts = app.versions.current(tx, job).job.memory.expires
        tx.serialize("memory", job)
        # A reset leaves a row too, so that a run in flight sees that the memory has changed.
        memories.put(tx, job, redact_data(memory or {}), by, lasts)
        audit.add(tx, by, "memory", job, note="reset" if memory is None else "set")
