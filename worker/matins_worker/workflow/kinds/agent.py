from dataclasses import replace

from matins.runs.outcome import Outcome
from matins_worker.agent.loop import AgentLoop
from matins_worker.workflow.task import Task


def perform(task: Task) -> Outcome:
    """With no schema, its report is what later steps get."""
    assert task.step.agent
    outcome = AgentLoop(task, task.step.agent).run()
    if task.stage and outcome.succeeded and not task.step.agent.output_schema:
        return replace(outcome, output={"headline": outcome.headline, "details": outcome.details})
    return outcome
