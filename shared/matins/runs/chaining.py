"""Tells the jobs that follow a job how it, or one of its steps, has ended.

The ending commits with the verdict, and maintenance admits it. So a follower whose backlog is
full, or whose template is broken, cannot keep the job before it from finishing.
"""

from typing import Any

from matins.db.database import Sql
from matins.db.execution.runs import Run
from matins.db.registry import chaining
from matins.db.workflow.stages import Stage
from matins.outcome import SUCCESSES, Outcome


def chain_ending(sql: Sql, run: Run, outcome: Outcome) -> None:
    """A run with no structured output hands on its report."""
    report = {"headline": outcome.headline, "details": outcome.details}
    output = report if outcome.output is None else outcome.output
    verdict = outcome.verdict or outcome.state
    _chain(sql, run, _event_id(run, run.id, verdict), None, verdict, output)


def chain_stage(sql: Sql, run: Run, stage: Stage) -> None:
    """A step that was skipped has no verdict, and fires nothing."""
    if stage.state in ("done", "failed"):
        report = {"headline": stage.summary, "details": stage.details}
        output = report if stage.state == "failed" else stage.output
        verdict = stage.verdict or "failed"
        _chain(sql, run, _event_id(run, stage.id, verdict), stage.step, verdict, output)


def _event_id(run: Run, subject: str, verdict: str) -> str:
    """`matins retry` can make it end more than once. Each bad ending is an event, but the success
    that completes a partial one is a repeat, or a follower would do its work twice.
    """
    if verdict in SUCCESSES:
        return f"{subject}/{run.first_retry}/done"
    return f"{subject}/{run.retry}"


def _chain(sql: Sql, run: Run, id: str, step: str | None, verdict: str, output: Any) -> None:
    event = {"id": id, "type": verdict, "job": run.job, "run": run.id, "key": run.key, "step": step}
    chaining.add(sql, event, {} if output is None else output)
