"""An exchange for an agent function: in its own API where the provider has that, else the other."""

from dataclasses import dataclass, replace
from typing import Any

from matins.definitions.prices import Usage
from matins.redaction import redact_data
from matins_worker.model import answers, chat, responses, translation
from matins_worker.model.errors import ModelRefused
from matins_worker.model.exchange import Exchange
from matins_worker.model.interface import Request
from matins_worker.model.reading import Output
from matins_worker.model.relayed import Relayed
from matins_worker.model.replies import Reply

_SPOKEN = {"chat": "chat completions", "responses": "the Responses API"}


@dataclass(frozen=True)
class Relay(Exchange):
    @property
    def _relayed(self) -> Relayed:
        assert isinstance(self.request.conversation, Relayed)
        return self.request.conversation

    def _fields(self, request: Request) -> dict[str, Any]:
        relayed, quirks = self._relayed, self.quirks
        fields = {name: value for name, value in relayed.body.items() if name != "temperature"}
        cap = max((request.max_tokens or 0) // relayed.choices, 1)
        try:
            if quirks.api == "chat":
                fields = fields if relayed.api == "chat" else translation.for_chat(fields)
                return chat.fitted(fields, cap, self.model, quirks)
            fields = fields if relayed.api == "responses" else translation.for_responses(fields)
            fields["input"] = responses.as_input(fields["input"], quirks)
            return responses.fitted(fields, cap, self.model, quirks) | {"store": False}
        except translation.Untranslatable as part:
            raise ModelRefused(
                f"{self.model.name} is called with {_SPOKEN[quirks.api]}, which has nothing for "
                f"{part}. Leave that out, or set the model's `api: {relayed.api}` in matins.yaml."
            ) from None
        except (LookupError, TypeError, AttributeError) as error:
            raise ModelRefused(f"cannot read the request ({error!r}).") from None

    def _temperature(self) -> float | None:
        temperature: float | None = self._relayed.body.get("temperature", self.model.temperature)
        return temperature

    def _serial(self) -> int:
        return self._relayed.length

    def _reply(self, output: Output, usage: Usage | None, cap: int, answer: Any = None) -> Reply:
        calls = [call for call in output.message.get("tool_calls") or () if "function" in call]
        # The function is told how it ended, so half a call is not passed on as text.
        calls = calls if output.ending == "whole" else []
        said = Output(output.message | {"tool_calls": calls}, output.ending)
        reply, api = super()._reply(said, usage, cap), self._relayed.api
        in_form = answers.as_completion if api == "chat" else answers.as_response
        own = redact_data(answer) if api == self.quirks.api else None
        return replace(reply, answer=in_form(reply, output.ending, own))
