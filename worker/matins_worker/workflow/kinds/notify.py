from functools import partial

from matins.redaction import redact_data
from matins.runs.outcome import Outcome
from matins.store.execution.steps import NewStep
from matins_worker.calls.builtins import send_report
from matins_worker.workflow.task import Task


def perform(task: Task) -> Outcome:
    """The same write as the built-in `notify` skill."""
    notice, position = task.step.notify, task.position(1)
    assert notice
    headline = task.render("notify.message", notice.message).strip()
    if not headline:
        return Outcome.done("There was nothing to say.")
    details = task.render("notify.details", notice.details) or None
    arguments = redact_data({"headline": headline, "details": details, "to": notice.to})
    step = NewStep(kind="write", name="notify", arguments=arguments)
    send = partial(send_report, task.attempt, position, step, headline, details, notice.to)
    done = task.attempt.step(position, send)
    return Outcome.done(headline, done.result, acted=done.is_fresh_write)
