"""A reply in the form that an agent function asked in, with all that its client expects."""

import time
import uuid
from typing import Any

from matins_worker.model.reading import Ending
from matins_worker.model.replies import Reply

Answer = dict[str, Any]

_FINISH_REASONS = {"truncated": "length", "filtered": "content_filter"}
_INCOMPLETE_REASONS = {"truncated": "max_output_tokens", "filtered": "content_filter"}


def as_completion(reply: Reply, ending: Ending, own: Answer | None) -> Answer:
    """`own` is the provider's answer, if that was a chat completion too."""
    calls, usage = reply.message.get("tool_calls"), reply.usage
    text = reply.message["content"] or (None if calls else "")
    first, *others = own["choices"] if own else [{"message": {"content": text}}]
    message = first.get("message") or {}
    if calls and len(message.get("tool_calls") or ()) <= len(calls):
        # They have the ids that a server left out, and are those that it left as text.
        message = message | {"content": text, "tool_calls": calls}
    reason = _FINISH_REASONS.get(ending, "tool_calls" if message.get("tool_calls") else "stop")
    message = {key: value for key, value in message.items() if value != []}
    first = first | {"message": message | {"role": "assistant"}, "finish_reason": reason}
    counted = {
        "prompt_tokens": usage.input,
        "prompt_tokens_details": {"cached_tokens": usage.cached},
        "completion_tokens": usage.output,
        "total_tokens": usage.total,
    }
    return (
        {"id": _id("chatcmpl"), "created": int(time.time()), "model": reply.name}
        | _said(own)
        | {"object": "chat.completion", "usage": counted | _said((own or {}).get("usage"))}
        | {"choices": [choice | {"index": n} for n, choice in enumerate([first, *others])]}
    )


def as_response(reply: Reply, ending: Ending, own: Answer | None) -> Answer:
    """`own` is the provider's answer, if that was from the Responses API too."""
    usage, status = reply.usage, "completed" if ending == "whole" else "incomplete"
    output: list[Answer] = []
    if text := reply.message["content"]:
        part = {"type": "output_text", "text": text, "annotations": []}
        output.append({"type": "message", "id": _id("msg"), "role": "assistant", "content": [part]})
    for call in reply.message.get("tool_calls", ()):
        ids = {"id": _id("fc"), "call_id": call["id"]}
        output.append({"type": "function_call", **ids, **call["function"]})
    counted = {
        "input_tokens": usage.input,
        "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.total,
    }
    why = _INCOMPLETE_REASONS.get(ending)
    return (
        {"id": _id("resp"), "created_at": int(time.time()), "model": reply.name}
        | {"output": [item | {"status": status} for item in output]}
        | {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
        | _said(own)
        | {"object": "response", "usage": counted | _said((own or {}).get("usage"))}
        | {"status": status, "incomplete_details": why and {"reason": why}}
    )


def _said(fields: Any) -> Answer:
    given = fields.items() if isinstance(fields, dict) else ()
    return {name: value for name, value in given if value not in (None, "")}


def _id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"
