"""One model step: reserve, call, settle, and try again after a passing fault."""

from typing import Any

import structlog
import tenacity

from matins.store.execution.spend import Amount
from matins.store.execution.steps import NewStep
from matins.workspace.config import Model
from matins_worker.attempt import Attempt
from matins_worker.model import budget, client
from matins_worker.model.client import ModelError
from matins_worker.model.replies import Message, estimate_tokens, read_completion

log = structlog.get_logger()

_TRIES_IN_PLACE = 3


def complete(
    attempt: Attempt,
    model: Model,
    messages: list[Message],
    tools: list[dict[str, Any]],
    *,
    last_tokens: int,
) -> NewStep:
    """`last_tokens` is what the conversation's last call used: a floor for this one's prompt."""
    request = {"messages": messages, "tools": tools}
    prompt = max(estimate_tokens(request), last_tokens)

    def pause(seconds: float) -> None:
        attempt.worker.draining.wait(attempt.allow(seconds))
        attempt.checkpoint()

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: type(error) is ModelError),
        stop=tenacity.stop_after_attempt(_TRIES_IN_PLACE),
        wait=tenacity.wait_exponential(0.25) + tenacity.wait_random(0, 0.1),
        sleep=pause,
        reraise=True,
    )
    return retrying(_complete_once, attempt, model, request, prompt)


def _complete_once(attempt: Attempt, model: Model, request: dict[str, Any], prompt: int) -> NewStep:
    settings = attempt.settings
    reservation = budget.reserve(attempt, model, prompt)
    log.info("calling model", model=model.name)
    try:
        body = client.ask(
            model,
            request,
            max_tokens=reservation.max_reply,
            timeout=attempt.allow(model.timeout.total_seconds()),
            max_bytes=settings.max_result_bytes,
            trace_id=attempt.run.trace_id,
        )
        reply = read_completion(
            model.name,
            body,
            serial=len(request["messages"]),
            prompt_estimate=estimate_tokens(request),
            max_depth=settings.max_depth,
        )
    except ModelError as error:
        log.warning("model call failed", error=str(error))
        budget.settle(attempt, reservation, reservation.charged if error.maybe_billed else Amount())
        attempt.check_time()
        raise
    used = budget.priced(model.price, reply.prompt_tokens, reply.reply_tokens)
    budget.settle(attempt, reservation, used)
    return NewStep(
        kind="model",
        name=model.name,
        result=reply.message,
        status="error" if reply.cut_off else "ok",
        error=f"The reply was cut off at {reservation.max_reply:,} tokens."
        if reply.cut_off
        else None,
        tokens=used.tokens,
        cost=used.cost,
        estimated=reply.estimated,
    )
