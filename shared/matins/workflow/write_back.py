"""Queues each change in a step's state for the job's `write_back` skill."""

import uuid
from collections.abc import Collection

from matins.errors import TemplateError
from matins.redaction import redact_data
from matins.runs.names import run_names
from matins.store.database import Sql
from matins.store.execution import events
from matins.store.execution.runs import Run
from matins.store.register.jobs import Version
from matins.store.upkeep import outbox
from matins.store.workflow.stages import Stage
from matins.workspace.templates import evaluate

FACTS: Collection[str] = ("job", "run", "key", "step", "lap", "state", "summary", "duration")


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
    facts = (run.job, run.id, run.key, stage.step, stage.lap, state, summary, stage.seconds)
    headline = f"{stage.step} is {state}"
    body = {
        "event": "progress",
        "headline": headline,
        "trace_id": run.trace_id,
        "with": arguments,
        **dict(zip(FACTS, facts, strict=True)),
    }
    id = uuid.uuid5(uuid.UUID(stage.id), f"{stage.round} {state} {waiting_for}")
    letter = outbox.Letter(str(id), run.job, run.id, redact_data(body), headline, None)
    outbox.add(sql, letter, [outbox.SKILL_CHANNEL + target.skill], counted=True)
