"""One HTTP request to a model, and its answer as a Reply."""

from dataclasses import dataclass, replace
from typing import Any

from matins.definitions.config import Model as ModelConfig
from matins.definitions.prices import Usage
from matins.errors import describe
from matins.payloads import check_payload
from matins.redaction import redact_data
from matins.settings import Settings
from matins_worker.model import chat, endpoint, responses
from matins_worker.model.errors import ModelError, OutputRanOut, in_a_200
from matins_worker.model.interface import Request
from matins_worker.model.quirks import Quirks, cap_in
from matins_worker.model.reading import Output, regular
from matins_worker.model.replies import TRUNCATED, Reply, estimate_tokens

_APIS = {"chat": chat, "responses": responses}
_FAULTS = {
    "truncated": TRUNCATED + ", at a limit of {:,} tokens.",
    "filtered": "The reply was withheld by the provider's content filter.",
}
_FIRST_TEMPERATURE, _TEMPERATURE_STEP = 0.3, 0.2
# A stream wraps every few characters in a few hundred.
_STREAM_ALLOWANCE = 4


@dataclass(frozen=True)
class Exchange:
    model: ModelConfig
    request: Request
    quirks: Quirks

    def body(self) -> dict[str, Any]:
        quirks, most = self.quirks, self.request.max_tokens or self.model.max_output_tokens
        request = replace(self.request, max_tokens=min(most, quirks.highest_cap or most))
        body = self._fields(request)
        if (temperature := self._temperature()) is not None and quirks.takes_temperature:
            body["temperature"] = temperature
        return body | {"model": self.model.name} | ({"stream": True} if quirks.stream else {})

    def send(self, settings: Settings, trace_id: str, timeout: float) -> Reply:
        """Raises ModelError."""
        api, body, usage = _APIS[self.quirks.api], self.body(), None
        max_bytes = settings.max_result_bytes
        try:
            answer = endpoint.post(
                self.model,
                api.PATH,
                body,
                timeout=timeout,
                max_bytes=max_bytes * (_STREAM_ALLOWANCE if self.quirks.stream else 1),
                trace_id=trace_id,
                traceparent=self.request.traceparent,
                assemble=api.assemble,
            )
            check_payload(answer, max_bytes=max_bytes, max_depth=settings.max_depth)
            usage = api.usage(answer)
            if answer.get("error") and not answer.get("choices"):
                raise in_a_200(self.model, answer["error"])
            return self._reply(api.output(answer), usage, cap_in(body), answer)
        except OutputRanOut:
            return self._reply(Output({}, "truncated"), self._estimate(cap_in(body)), cap_in(body))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            what = "chat completion" if api is chat else "response"
            fault = f"{self.model.name} sent no {what} ({describe(error)})."
            raise ModelError(fault, maybe_billed=True, usage=usage) from error

    def _fields(self, request: Request) -> dict[str, Any]:
        fields: dict[str, Any] = _APIS[self.quirks.api].body(request, self.model, self.quirks)
        return fields

    def _serial(self) -> int:
        return self.request.conversation.dropped + len(self.request.conversation.turns)

    def _reply(self, output: Output, usage: Usage | None, cap: int, answer: Any = None) -> Reply:
        conversation, constraint = self.request.conversation, self.request.constraint
        chosen = constraint and constraint().read(output.message)
        if chosen:
            output = replace(output, message=output.message | chosen)
        offered = [tool["function"]["name"] for tool in conversation.tools]
        message = regular(output, offered, self._serial())
        return Reply(
            name=self.model.name,
            identity=self.model.identity,
            message=redact_data(message),
            api=self.quirks.api,
            items=redact_data(output.items and responses.to_send_back(output.items, message)),
            fault=_FAULTS.get(output.ending, "").format(cap) or None,
            constrained=bool(chosen),
            usage=usage or self._estimate(estimate_tokens(message)),
            window=self.request.window,
        )

    def _estimate(self, output_tokens: int) -> Usage:
        prompt = self.request.conversation.tokens(self.model.identity)
        return Usage(prompt, output_tokens, estimated=True)

    def _temperature(self) -> float | None:
        configured, bad_outputs = self.model.temperature, self.request.bad_outputs
        if bad_outputs is None:
            return configured
        first = _FIRST_TEMPERATURE if configured is None else configured
        return round(min(first + bad_outputs * _TEMPERATURE_STEP, max(first, 1)), 2)
