"""Queues each change in a step's state for the job's `write_back` skill."""

import uuid

from matins.db.database import Sql
from matins.db.execution import events
from matins.db.execution.runs import Run
from matins.db.registry.jobs import Version
from matins.db.system import outbox
from matins.db.workflow.stages import Stage
from matins.definitions.job import WRITE_BACK_FACTS
from matins.definitions.templates import evaluate
from matins.errors import TemplateError
from matins.redaction import redact_data
from matins.runs.names import run_names


def write_back(
    sql: Sql, version: Version, run: Run, stage: Stage, waiting_for: str | None = None
) -> None:
    """`run` is never a child. Safe to repeat."""
    if (target := version.job.write_back) is None:
        return
    state, summary = ("waiting", waiting_for) if waiting_for else (stage.state, stage.summary)
    try:
        arguments = evaluate("write_back.with", target.arguments, run_names(version, run))
    except TemplateError as error:
        events.add(sql, run.id, "progress", None, f"Not written back: {error}")
        return
    facts = (run.job, run.id, run.key, stage.step, stage.iteration, state, summary, stage.seconds)
    headline = f"{stage.step} is {state}"
    body = {
        "event": "progress",
        "headline": headline,
        "trace_id": run.trace_id,
        "with": arguments,
        **dict(zip(WRITE_BACK_FACTS, facts, strict=True)),
    }
    id = uuid.uuid5(uuid.UUID(stage.id), f"{stage.retry} {state} {waiting_for}")
    letter = outbox.Letter(str(id), run.job, run.id, redact_data(body), headline, None)
    outbox.add(sql, letter, [outbox.SKILL_CHANNEL + target.skill], counted=True)
