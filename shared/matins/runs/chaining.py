"""Tells the jobs that follow a job how it, or one of its steps, has ended.

The ending commits with the verdict, and maintenance admits it. So a follower whose backlog is
full, or whose template is broken, cannot keep the job before it from finishing.
"""

from typing import Any

from matins.db.database import Sql
from matins.db.execution.runs import Run
from matins.db.registry import chaining
from matins.db.workflow.stages import Stage
from matins.outcome import Outcome


def chain_ending(sql: Sql, run: Run, outcome: Outcome) -> None:
    """A run with no structured output hands on its report."""
    report = {"headline": outcome.headline, "details": outcome.details}
    output = report if outcome.output is None else outcome.output
    # `matins retry` can make a run end more than once, and each ending is an event.
    _chain(sql, run, f"{run.id}/{run.retry}", None, outcome.verdict or outcome.state, output)


def chain_stage(sql: Sql, run: Run, stage: Stage) -> None:
    """A step that was skipped has no verdict, and fires nothing."""
    if stage.state in ("done", "failed"):
        report = {"headline": stage.summary, "details": stage.details}
        output = report if stage.state == "failed" else stage.output
        _chain(sql, run, f"{stage.id}/{stage.retry}", stage.step, stage.verdict or "failed", output)


def _chain(sql: Sql, run: Run, id: str, step: str | None, verdict: str, output: Any) -> None:
    event = {"id": id, "type": verdict, "job": run.job, "run": run.id, "key": run.key, "step": step}
    chaining.add(sql, event, {} if output is None else output)
