"""The steps that a person does: an approval, and taking over a step that failed."""

from dataclasses import replace

from matins.db.workflow.questions import NewQuestion, Question
from matins.outcome import Outcome
from matins_worker.agent.prompt import shown
from matins_worker.workflow.context import StepContext
from matins_worker.workflow.step_input import step_input


def approve(ctx: StepContext) -> Outcome:
    spec, most = ctx.step.approval, ctx.settings.max_shown_chars
    assert spec
    parts = [ctx.render("approval.details", spec.details)]
    if ctx.step.sees is not None or not spec.details:
        # The latest first, since a message is cut at its end.
        seen = reversed(step_input(ctx, spec.message).items())
        parts += (f"{title}:\n{shown(value, most, indent=2)}" for title, value in seen)
    new = NewQuestion(
        step=ctx.label,
        message=ctx.render("approval.message", spec.message),
        details="\n\n".join(filter(None, parts)) or None,
        asking=spec,
    )
    question = ctx.ask_person(ctx.position(1), new)
    output = {"approved": question.state == "approved", "by": question.decided_by}
    return replace(decided(question), output=output | {"comment": question.comment})


def take_over(ctx: StepContext) -> Outcome:
    failure = ctx.names["feedback"]
    new = NewQuestion(
        step=ctx.label,
        message=f"The step {ctx.label} has failed. Should the run go on?",
        details=f"{failure['headline']}\n\n{failure['details'] or ''}".strip(),
        wants={"schema": None if ctx.step.for_each else ctx.step.output_schema},
        asking=ctx.step.on_fail,
    )
    return decided(ctx.ask_person(ctx.position(1), new))


def decided(question: Question) -> Outcome:
    said = f"{question.state.capitalize()} by {question.decided_by}"
    headline = f"{said}: {question.comment}" if question.comment else f"{said}."
    if question.state == "approved":
        return Outcome.done(headline, question.output)
    return Outcome.blocked("rejected", headline)
