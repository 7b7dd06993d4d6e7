from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from matins.definitions.config import Model as ModelConfig
from matins.definitions.prices import cost_of, price_of
from matins_worker.claim import Claim
from matins_worker.model.interface import Model, Request
from matins_worker.model.replies import Message, Reply
from matins_worker.spans import call_span


@dataclass(frozen=True)
class Traced:
    """Gives each call a span, and a `traceparent` for the provider."""

    inner: Model
    model: ModelConfig
    claim: Claim

    def complete(self, request: Request) -> Reply:
        app, model = self.claim.app, self.model
        if not app.tracer.is_on:
            return self.inner.complete(replace(request, traceparent=self.claim.run.traceparent))
        asked = attributes_of(model) | {"gen_ai.request.max_tokens": request.max_tokens}
        with call_span(self.claim, "chat", model.name, asked) as (span, traceparent):
            if app.tracer.records_content:
                sent = request.conversation.messages(model.identity)
                span.content["gen_ai.input.messages"] = [*map(_in_parts, sent)]
            reply = self.inner.complete(replace(request, traceparent=traceparent))
            usage, ending = reply.usage, _finish_reason(reply)
            span.attributes |= {
                "gen_ai.response.finish_reasons": [ending],
                "gen_ai.usage.input_tokens": usage.input,
                "gen_ai.usage.cache_read.input_tokens": usage.cached,
                "gen_ai.usage.output_tokens": usage.output,
                "matins.cost": cost_of(usage, price_of(app.config(), model, usage.input)),
            }
            said = _in_parts(reply.message) | {"finish_reason": ending}
            span.content["gen_ai.output.messages"] = [said]
        return reply


def attributes_of(model: ModelConfig) -> dict[str, Any]:
    """The provider is named for the API that is spoken. Its address says who really answers."""
    url = urlsplit(model.base_url)
    return {
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": model.name,
        "server.address": url.hostname,
        "server.port": url.port or (443 if url.scheme == "https" else 80),
    }


def _finish_reason(reply: Reply) -> str:
    if reply.fault:
        return "length" if reply.is_truncated else "content_filter"
    return "stop" if reply.is_prose else "tool_call"


def _in_parts(message: Message) -> dict[str, Any]:
    role, content = message.get("role", "assistant"), message.get("content")
    if role == "tool":
        answer = {"id": message.get("tool_call_id"), "response": content}
        return {"role": role, "parts": [{"type": "tool_call_response", **answer}]}
    calls = [
        {"type": "tool_call", "id": call.get("id"), **call.get("function", {})}
        for call in message.get("tool_calls") or ()
    ]
    return {"role": role, "parts": [{"type": "text", "content": content}] * bool(content) + calls}
