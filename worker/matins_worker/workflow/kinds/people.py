"""The steps that a person does: an approval, and standing in for a step that failed."""

from dataclasses import replace

from matins.runs.outcome import Outcome
from matins.store.workflow.questions import NewQuestion, Question
from matins_worker.agent.prompt import shown
from matins_worker.workflow.sight import seen_by
from matins_worker.workflow.task import Task


def approve(task: Task) -> Outcome:
    spec, most = task.step.approval, task.attempt.settings.max_shown_chars
    assert spec
    parts = [task.render("approval.details", spec.details)]
    if task.step.sees is not None or not spec.details:
        # The latest first, since a message is cut at its end.
        seen = reversed(seen_by(task, spec.message).items())
        parts += (f"{title}:\n{shown(value, most, indent=2)}" for title, value in seen)
    new = NewQuestion(
        step=task.label,
        message=task.render("approval.message", spec.message),
        details="\n\n".join(filter(None, parts)) or None,
        asking=spec,
    )
    question = task.put_question(task.position(1), new)
    output = {"approved": question.state == "approved", "by": question.decided_by}
    return replace(decided(question), output=output | {"comment": question.comment})


def stand_in(task: Task) -> Outcome:
    failure = task.names["feedback"]
    new = NewQuestion(
        step=task.label,
        message=f"The step {task.label} has failed. Should the run go on?",
        details=f"{failure['headline']}\n\n{failure['details'] or ''}".strip(),
        wants={"schema": None if task.step.for_each else task.step.output_schema},
        asking=task.step.on_fail,
    )
    return decided(task.put_question(task.position(1), new))


def decided(question: Question) -> Outcome:
    said = f"{question.state.capitalize()} by {question.decided_by}"
    headline = f"{said}: {question.comment}" if question.comment else f"{said}."
    if question.state == "approved":
        return Outcome.done(headline, question.output)
    return Outcome.blocked("rejected", headline)
