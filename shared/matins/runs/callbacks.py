"""Takes the word that outside work has ended."""

import uuid
from typing import Any

from matins.app_context import AppContext
from matins.db.execution import events, runs
from matins.db.workflow import externals
from matins.db.workflow.externals import Wait
from matins.definitions.triggers import Webhook
from matins.redaction import redact_data
from matins.runs.family import wake
from matins.runs.transitions import changing

PATH = "/callbacks"


def find(app: AppContext, id: str) -> tuple[Wait, Webhook] | None:
    """The wait that has this id, and how its caller must prove who it is."""
    try:
        wait = externals.get(app.db, str(uuid.UUID(id)))
    except ValueError:
        return None
    if wait is None:
        return None
    run = runs.get(app.db, wait.run_id)
    step = app.versions.get(app.db, run.job, run.version).job.graph.steps.get(wait.step)
    return (
        (wait, step.external.callback)
        if step and step.external and step.external.callback
        else None
    )


def receive(app: AppContext, wait: Wait, result: Any) -> bool:
    """False for a repeat. One that comes before the step has begun to wait is kept for it."""
    with changing(app, runs.get(app.db, wait.run_id)) as (tx, run):
        if first := externals.receive(tx, wait.id, redact_data(result)):
            events.add(tx, run.id, "callback", None, wait.step)
            wake(tx, run.id, "Its callback has come.")
    return first
