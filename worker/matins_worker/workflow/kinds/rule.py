from matins.runs.outcome import Outcome
from matins_worker.workflow.task import Task


def perform(task: Task) -> Outcome:
    rule = " ".join(str(task.step.rule).split())
    if task.holds("rule", str(task.step.rule)):
        return Outcome.done("The rule holds.", True)
    why = task.render("message", task.step.message)
    return Outcome.blocked("rule", why or f"The rule does not hold: {rule}")
