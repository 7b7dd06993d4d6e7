"""An agent function's calls to a model: each is given back, or made through the run's Models."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from matins.db.execution.steps import NewStep, Step
from matins.outcome import Outcome
from matins_worker.claim import Stop
from matins_worker.function.history import History
from matins_worker.model.errors import ModelRefused
from matins_worker.model.interface import Request
from matins_worker.model.relayed import Relayed
from matins_worker.model.replies import Api
from matins_worker.workflow.context import StepContext

Answer = dict[str, Any]


@dataclass(eq=False)
class _Flight:
    request: Relayed
    order: int | None  # None once it has overlapped another.


class ModelCalls:
    def __init__(
        self, ctx: StepContext, model: str, history: History, check_stopped: Callable[[], None]
    ) -> None:
        self._ctx = ctx
        self._model = model
        self._history = history
        self._check_stopped = check_stopped
        self._count, self._turns = 0, history.turns
        self._changed = threading.Condition()
        self._unanswered: set[_Flight] = set()
        self._with_the_model = 0
        self._one_at_a_time = threading.Lock()
        # Until two calls of any kind overlap, or a provider refuses one, which is not recorded.
        self.in_sequence = True
        # The tools that the latest reply asked for, all at once.
        self.asked_for: list[str] = []

    def accept(self, api: Api, body: dict[str, Any]) -> Callable[[], Answer]:
        """Call this in the order that they come. What it returns may be called in any thread."""
        self._count += 1
        try:
            request = Relayed.of(api, body, self._ctx.settings.max_shown_chars)
        except ModelRefused as error:
            self._take_a_turn()
            return partial(dict, error=str(error))
        with self._changed:
            flight = _Flight(request, None if self._unanswered else self._count)
            if recorded := self._history.reply_to(
                request, flight.order, in_sequence=self.in_sequence
            ):
                return partial(self._give, recorded)
            self._take_a_turn()
            for other in self._unanswered:
                other.order = None
            self._unanswered.add(flight)
        return partial(self._make, self._history.new_position(), flight)

    def _take_a_turn(self) -> None:
        """A call that is refused takes one too, or a function could try for ever."""
        if self._turns >= (limit := self._ctx.turn_limit):
            raise Stop(Outcome.blocked("turn_limit", f"Stopped at its limit of {limit} turns."))
        self._turns += 1

    def _make(self, position: str, flight: _Flight) -> Answer:
        try:
            reply = self._ctx.journal.step(position, partial(self._complete, flight))
        except ModelRefused as error:  # The function may know what to do about it.
            self.in_sequence = False
            return {"error": str(error)}
        finally:
            with self._changed:
                self._unanswered.remove(flight)
        self._ctx.journal.flush()  # Nothing tells us what the function will do with it.
        return self._give(reply)

    def _give(self, reply: Step) -> Answer:
        self._ctx.models.stop_if_overspent()
        self.asked_for = [call["function"]["name"] for call in reply.result.get("tool_calls", ())]
        return {"value": reply.arguments["answer"]}

    def _complete(self, flight: _Flight) -> NewStep:
        try:
            step = self._ask(flight.request)
        except Stop as stop:
            if stop.outcome.state != "queued" or flight.order:
                raise
            # It may be waiting only for what its own other calls hold, of a budget or a rate.
            with self._one_at_a_time:
                with self._changed:
                    self._changed.wait_for(lambda: not self._with_the_model)
                self._check_stopped()
                self._ctx.journal.checkpoint()
                step = self._ask(flight.request)
        request = flight.request
        noted: dict[str, Any] = {
            "request": request.digest,
            "outline": request.outline,
            "gist": request.gist,
        }
        noted |= {"order": flight.order, "in_sequence": self.in_sequence}
        return replace(step, arguments=step.arguments | noted)

    def _ask(self, relayed: Relayed) -> NewStep:
        models = self._ctx.models
        name = relayed.model if models.has(relayed.model) else self._model
        most = relayed.max_tokens and relayed.max_tokens * relayed.choices
        with self._changed:
            self._with_the_model += 1
        try:
            return models.complete(name, Request(relayed, max_tokens=most))
        finally:
            with self._changed:
                self._with_the_model -= 1
                self._changed.notify_all()
