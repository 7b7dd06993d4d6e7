"""Takes the word that outside work has ended."""

import uuid
from typing import Any

from matins.fleet import Fleet
from matins.redaction import redact_data
from matins.runs.transitions import changing
from matins.store.execution import events, runs
from matins.store.workflow import externals
from matins.store.workflow.externals import Wait
from matins.workflow.family import wake
from matins.workspace.triggers import Webhook

PATH = "/callbacks"


def find(fleet: Fleet, id: str) -> tuple[Wait, Webhook] | None:
    """The wait that has this id, and how its caller must prove who it is."""
    try:
        wait = externals.get(fleet.db, str(uuid.UUID(id)))
    except ValueError:
        return None
    if wait is None:
        return None
    run = runs.get(fleet.db, wait.run_id)
    step = fleet.versions.get(fleet.db, run.job, run.version).job.graph.steps.get(wait.step)
    return (
        (wait, step.external.callback)
        if step and step.external and step.external.callback
        else None
    )


def receive(fleet: Fleet, wait: Wait, result: Any) -> bool:
    """False for a repeat. One that comes before the step has begun to wait is kept for it."""
    with changing(fleet, runs.get(fleet.db, wait.run_id)) as (tx, run):
        if first := externals.receive(tx, wait.id, redact_data(result)):
            events.add(tx, run.id, "callback", None, wait.step)
            wake(tx, run.id, "Its callback has come.")
    return first
