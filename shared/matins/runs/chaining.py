"""Tells the jobs that follow a job how it, or one of its steps, has ended.

The ending commits with the verdict, and the keeper admits it. So a follower whose backlog is
full, or whose template is broken, cannot keep the job before it from finishing.
"""

from typing import Any

from matins.runs.outcome import Outcome
from matins.store.database import Sql
from matins.store.execution.runs import Run
from matins.store.register import relays
from matins.store.workflow.stages import Stage


def relay_ending(sql: Sql, run: Run, outcome: Outcome) -> None:
    """A run with no structured output hands on its report."""
    report = {"headline": outcome.headline, "details": outcome.details}
    output = report if outcome.output is None else outcome.output
    # `matins retry` can make a run end more than once, and each ending is an event.
    _relay(sql, run, f"{run.id}/{run.round}", None, outcome.verdict or outcome.state, output)


def relay_stage(sql: Sql, run: Run, stage: Stage) -> None:
    """A step that was skipped has no verdict, and fires nothing."""
    if stage.state in ("done", "failed"):
        report = {"headline": stage.summary, "details": stage.details}
        output = report if stage.state == "failed" else stage.output
        _relay(sql, run, f"{stage.id}/{stage.round}", stage.step, stage.verdict or "failed", output)


def _relay(sql: Sql, run: Run, id: str, step: str | None, verdict: str, output: Any) -> None:
    event = {"id": id, "type": verdict, "job": run.job, "run": run.id, "key": run.key, "step": step}
    relays.add(sql, event, {} if output is None else output)
