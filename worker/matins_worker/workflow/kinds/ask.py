"""One question to a model, with no tools."""

import json
from typing import Any

from matins.outcome import Outcome
from matins.redaction import redact_data
from matins_worker.agent import prompt
from matins_worker.agent.structured import conform
from matins_worker.model.conversation import Conversation, Turn
from matins_worker.model.interface import Request
from matins_worker.model.replies import Reply
from matins_worker.workflow.context import StepContext
from matins_worker.workflow.step_input import step_input

_MOST_ANSWERS = 4
_SUMMARY_CHARS = 200


def perform(ctx: StepContext) -> Outcome:
    assert ctx.step.ask
    return ask(ctx, ctx.scope, ctx.step.ask.model, ctx.step.ask.prompt)


def ask(ctx: StepContext, scope: str, model: str, template: str) -> Outcome:
    spec = ctx.step.ask
    assert spec
    opening = prompt.question(
        ctx.render("ask.role", spec.role),
        ctx.render("ask.prompt", template),
        spec.output_schema,
        prompt.situation(ctx.names, step_input(ctx, [spec.role, template]), ctx.settings),
    )
    conversation, fault, text = Conversation(opening, []), "", ""
    tries = 0  # Since it was last retried.
    while tries < min(_MOST_ANSWERS, ctx.turn_limit):
        request = Request(conversation, bad_outputs=tries if spec.output_schema else None)
        position = ctx.journal.position(scope, len(conversation.turns) + 1)
        reply = ctx.ask_model(position, model, request)
        tries += reply.retry == ctx.run.retry
        text = (reply.result["content"] or "").strip()
        if text.startswith(prompt.MISSING) and not reply.error:
            if reply.retry == ctx.run.retry:
                return Outcome.blocked("agent", f"The model could not answer. {summary(text)}")
            fault = "An operator has asked you to try again."
        else:
            try:
                output = _read(ctx, text, reply.error)
                return Outcome.done(summary(output), output)
            except ValueError as error:
                fault = f"That answer cannot be used: {error}"
        conversation.turns.append(
            Turn(Reply.of_step(reply), [{"role": "user", "content": f"{fault} Answer again."}])
        )
    return Outcome.blocked("bad_output", fault, f"Its last answer, unchecked, was:\n\n{text}")


def _read(ctx: StepContext, text: str, error: str | None) -> Any:
    if error or not text:
        raise ValueError(error or "it is empty.")
    if schema := ctx.step.output_schema:
        return redact_data(conform(text, schema, ctx.settings))
    return text


def summary(output: Any) -> str:
    text = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)
    text = " ".join(text.split())
    return text if len(text) <= _SUMMARY_CHARS else f"{text[:_SUMMARY_CHARS]}…"
