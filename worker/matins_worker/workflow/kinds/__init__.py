"""Each kind of step is one function. It returns how the step ended, or raises Stop to wait."""

from collections.abc import Callable

from matins.runs.outcome import Outcome
from matins_worker.workflow.kinds import agent, ask, external, notify, people, rule, skill, vote
from matins_worker.workflow.task import Task

_KINDS: dict[str, Callable[[Task], Outcome]] = {
    "agent": agent.perform,
    "approval": people.approve,
    "ask": ask.perform,
    "external": external.perform,
    "notify": notify.perform,
    "person": people.stand_in,
    "rule": rule.perform,
    "skill": skill.perform,
    "vote": vote.perform,
}


def perform(task: Task) -> Outcome:
    kind = task.stage.kind if task.stage else task.step.kind
    return _KINDS["vote" if kind == "ask" and task.step.vote else kind](task)
