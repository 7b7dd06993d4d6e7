"""The Model that really makes the call, in whichever form its provider turns out to take."""

import re
import time
from dataclasses import replace

from matins.definitions.config import Model as ModelConfig
from matins.settings import Settings
from matins_worker.model import endpoint, responses
from matins_worker.model.errors import BadRequest
from matins_worker.model.exchange import Exchange
from matins_worker.model.interface import Request
from matins_worker.model.quirks import Quirks
from matins_worker.model.relay import Relay
from matins_worker.model.relayed import Relayed
from matins_worker.model.replies import Api, Reply

_NAMES_RESPONSES = re.compile(r"/responses\b|responses api|not a chat model", re.IGNORECASE)

# For the life of the process, by all that a model's entry says. Only what has worked is kept.
_learnt: dict[tuple[str, ...], Quirks] = {}
# By job as well, since its prompt may be the cause.
_answers_in_prose: set[tuple[str, str]] = set()


class Provider:
    def __init__(self, model: ModelConfig, settings: Settings, job: str, trace_id: str) -> None:
        self._model = model
        self._settings = settings
        self._trace_id = trace_id
        self._entry = (model.identity, repr((model.api, model.stream, model.extra_body)))
        self._job = job
        self._in_job = (model.identity, job)
        self._may_use_responses = model.api == "responses" or (
            model.api == "auto" and responses.translates(model.extra_body)
        )

    def complete(self, request: Request) -> Reply:
        relayed = request.conversation if isinstance(request.conversation, Relayed) else None
        # What a function's own requests have provoked says nothing of any other job's.
        entry = (*self._entry, self._job, relayed.api) if relayed else self._entry
        known = _learnt.get(entry) or self._first_guess(relayed.api if relayed else "responses")
        last = next(iter(request.conversation.replies_of(self._model.identity)), None)
        first = replace(known, api=last.api) if last else known  # A run in flight keeps its API.
        if not self._constrains(last):
            request = replace(request, constraint=None)

        reply, quirks = self._negotiate(
            (Relay if relayed else Exchange)(self._model, request, first)
        )

        if quirks != first:
            api = known.api if quirks.api == first.api else quirks.api
            # Refused items were one conversation's trouble.
            _learnt[entry] = replace(quirks, api=api, takes_own_items=True)
        if reply.constrained and last and not last.fault:
            _answers_in_prose.add(self._in_job)
        return reply

    def _first_guess(self, preferred: Api) -> Quirks:
        model = self._model
        at_home = preferred == "responses" and self._may_use_responses and endpoint.at_openai(model)
        return Quirks("responses" if at_home or model.api == "responses" else "chat", model.stream)

    def _constrains(self, last: Reply | None) -> bool:
        if self._model.tool_calls != "auto":
            return self._model.tool_calls == "constrained"
        return self._in_job in _answers_in_prose or bool(last and last.is_prose)

    def _negotiate(self, exchange: Exchange) -> tuple[Reply, Quirks]:
        """It ends, since no remedy is ever tried twice. One deadline covers all the tries."""
        timeout = min(exchange.request.timeout, self._model.timeout.total_seconds())
        deadline = time.monotonic() + timeout
        refusals: dict[Api, BadRequest] = {}
        while True:
            try:
                return exchange.send(self._settings, self._trace_id, timeout), exchange.quirks
            except BadRequest as refusal:
                refusals[exchange.quirks.api] = refusal
                if quirks := self._remedy(exchange, refusals):
                    exchange = replace(exchange, quirks=quirks)
                elif exchange.request.constraint:  # Not every server takes one, or any schema.
                    exchange = replace(exchange, request=replace(exchange.request, constraint=None))
                else:
                    raise
            timeout = deadline - time.monotonic()

    def _remedy(self, exchange: Exchange, refusals: dict[Api, BadRequest]) -> Quirks | None:
        quirks, sent = exchange.quirks, exchange.body()
        refusal = refusals[quirks.api]
        if self._may_use_responses and "responses" not in refusals:
            if _NAMES_RESPONSES.search(refusal.said):
                return replace(quirks, api="responses")
        elif quirks.api == "responses" and "chat" in refusals and refusal.status != 400:
            # A gateway that passed on the advice to use Responses need not serve it.
            return replace(quirks, api="chat").after(refusals["chat"].said, sent)
        return quirks.after(refusal.said, sent)
