"""Tells the jobs that follow a job how it, or one of its steps, has ended.

The ending commits with the verdict, and the keeper admits it. So a follower whose backlog is
full, or whose template is broken, cannot keep the job before it from finishing.
"""

from typing import Any

from matins.runs.outcome import Outcome
from matins.store.database import Sql
from matins.store.execution.runs import Run
from matins.store.register import relays


def relay_ending(sql: Sql, run: Run, outcome: Outcome) -> None:
    """A run with no structured output hands on its report."""
    report = {"headline": outcome.headline, "details": outcome.details}
    output = report if outcome.output is None else outcome.output
    # `matins retry` can make a run end more than once, and each ending is an event.
    _relay(sql, run, f"{run.id}/{run.round}", None, outcome.verdict or outcome.state, output)


def relay_step(sql: Sql, run: Run, step: str, verdict: str, output: Any) -> None:
    """Safe to repeat, as a resumed run does."""
    _relay(sql, run, f"{run.id}/{run.first_round}/{step}/{verdict}", step, verdict, output)


def _relay(sql: Sql, run: Run, id: str, step: str | None, verdict: str, output: Any) -> None:
    event = {"id": id, "type": verdict, "job": run.job, "run": run.id, "key": run.key, "step": step}
    relays.add(sql, event, {} if output is None else output)
