"""One model step. From the outside in: fallbacks, breaker, retries, context, throttle, budget."""

import random
import time
from dataclasses import dataclass
from datetime import timedelta

import structlog

from matins.redaction import redact, redact_data
from matins.runs.outcome import Outcome
from matins.store.execution.logs import Line
from matins.store.execution.spend import Amount
from matins.store.execution.steps import NewStep
from matins.workspace.config import Model
from matins_worker.attempt import Attempt, Stop
from matins_worker.model import budget, client
from matins_worker.model.conversation import Conversation, Request
from matins_worker.model.errors import ContextOverflow, ModelError, ModelRefused
from matins_worker.model.replies import CUT_SHORT, read_completion

log = structlog.get_logger()

_TRIES_IN_PLACE = 3
# Any longer, and the worker's slot is better used by another run.
_SHORT_WAIT = timedelta(seconds=3)
_MOST_OVERFLOWS = 6
_SHRINK = 0.6
_REPLY_SHARE = 0.25
_FIRST_TEMPERATURE, _TEMPERATURE_STEP = 0.3, 0.2


def complete(
    attempt: Attempt, name: str, conversation: Conversation, *, bad_outputs: int | None = None
) -> NewStep:
    """`bad_outputs` is given where output is structured: each one so far raises the temperature."""
    config, traffic = attempt.worker.fleet.config(), attempt.worker.traffic
    if attempt.stand_in:
        attempt.stand_in.prompted(conversation.task)
    errors: list[ModelError] = []
    closed_in: list[timedelta] = []
    for model in config.chain(name):
        if errors:
            attempt.checkpoint()
        breaker = f"model:{model.identity}"
        if wait := traffic.closed_in(breaker, model.timeout.total_seconds()):
            closed_in.append(wait)
            continue
        try:
            step = _Call(attempt, model, conversation, bad_outputs).with_retries()
        except ModelError as error:
            # A refusal is an answer: the service is up.
            traffic.record(breaker, config.breaker, failed=not isinstance(error, ModelRefused))
            errors.append(error)
        else:
            traffic.record(breaker, config.breaker, failed=False)
            return step

    passing = [error for error in errors if not isinstance(error, ModelRefused)]
    if closed_in and not passing:
        raise Stop(Outcome.later(f"Waiting for the breaker of the model {name}.", min(closed_in)))
    causes = " Then ".join(map(str, errors))
    if passing:
        raise ModelError(causes, wait=min(error.wait for error in passing))
    raise ModelRefused(causes)


@dataclass(frozen=True)
class _Call:
    attempt: Attempt
    model: Model
    conversation: Conversation
    bad_outputs: int | None

    def with_retries(self) -> NewStep:
        for tries in range(_TRIES_IN_PLACE - 1):
            try:
                return self._within_context()
            except ModelError as error:
                if type(error) is not ModelError or error.wait > _SHORT_WAIT:
                    raise
                backoff = 0.25 * 2**tries + random.uniform(0, 0.1)
                self._pause(max(backoff, error.wait.total_seconds()))
        return self._within_context()

    def _within_context(self) -> NewStep:
        window, refused = self.conversation.window_of(self.model), None
        for _ in range(_MOST_OVERFLOWS):
            most = self.model.max_output_tokens
            most = min(most, max(int(window * _REPLY_SHARE), 64)) if window else most
            request = self.conversation.request(self.model, window and max(window - most, 1))
            if (request, most) == refused:
                break
            try:
                return self._within_throttle(request, most, window)
            except ContextOverflow as error:
                overflow, refused = error, (request, most)
                self.attempt.checkpoint()
                if error.window and error.window < (window or error.window + 1):
                    window = error.window
                else:  # It did not say, or our estimate of the prompt is too low.
                    implied = request.tokens / (1 - _REPLY_SHARE)
                    window = int(min(window or implied, implied) * _SHRINK)
        raise ModelRefused(f"The task does not fit, even with its history trimmed. {overflow}")

    def _within_throttle(self, request: Request, most: int, window: int | None) -> NewStep:
        give_up_at = time.monotonic() + _SHORT_WAIT.total_seconds()
        while True:
            with self.attempt.worker.traffic.slot(self.model) as wait:
                if not wait:
                    return self._within_budget(request, most, window)
            if time.monotonic() + wait.total_seconds() > give_up_at:
                raise Stop(Outcome.later(f"Waiting for a turn at {self.model.name}.", wait))
            self._pause(wait.total_seconds())

    def _within_budget(self, request: Request, most: int, window: int | None) -> NewStep:
        attempt, model, settings = self.attempt, self.model, self.attempt.settings
        # Untrimmed, the conversation only grows, so the last call's total is a floor.
        floor = min(self.conversation.last_tokens, window or self.conversation.last_tokens)
        prompt = max(request.tokens, floor)
        most = budget.reserve(attempt, model, prompt, most)
        log.info("calling model", model=model.name)
        try:
            body = client.ask(
                model,
                request.body,
                max_tokens=most,
                temperature=self._temperature(),
                timeout=attempt.allow(model.timeout.total_seconds()),
                max_bytes=settings.max_result_bytes,
                trace_id=attempt.run.trace_id,
            )
            serial = len(self.conversation.turns)
            reply = read_completion(
                model.name, body, request.body, serial=serial, max_depth=settings.max_depth
            )
        except ModelError as error:
            log.warning("model call failed", error=str(error))
            attempt.keep_log(model.name, [Line("warning", redact(str(error)))])
            lost = budget.priced(model.price, prompt, 0) if error.maybe_billed else Amount()
            if error.usage:
                lost = budget.priced(model.price, *error.usage)
            budget.settle(attempt, lost)
            attempt.check_time()
            raise
        used = budget.priced(model.price, reply.prompt_tokens, reply.reply_tokens)
        budget.count(attempt, used)
        fault = CUT_SHORT.get(reply.finish_reason, "").format(most) or None
        return NewStep(
            kind="model",
            name=model.name,
            arguments={"model": model.identity, "window": window}
            | ({} if serial else {"prompt": redact_data(self.conversation.task)}),
            result=reply.message,
            status="error" if fault else "ok",
            error=fault,
            tokens=used.tokens,
            cost=used.cost,
            estimated=reply.estimated,
        )

    def _temperature(self) -> float | None:
        configured = self.model.temperature
        if self.bad_outputs is None:
            return configured
        first = _FIRST_TEMPERATURE if configured is None else configured
        return round(min(first + self.bad_outputs * _TEMPERATURE_STEP, max(first, 1)), 2)

    def _pause(self, seconds: float) -> None:
        self.attempt.worker.draining.wait(self.attempt.allow(seconds))
        self.attempt.checkpoint()
