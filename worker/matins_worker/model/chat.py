"""The chat completions API: a request's body, and what its answer or its stream says. Pure."""

from collections.abc import Iterable
from typing import Any

from matins.definitions.config import Model as ModelConfig
from matins.definitions.prices import Usage
from matins_worker.model.interface import Request
from matins_worker.model.quirks import Quirks
from matins_worker.model.reading import Ending, Output, read_usage
from matins_worker.model.replies import Message

PATH = "/chat/completions"

# DeepSeek's, vLLM's and OpenRouter's words for a reply that they gave up on half-way.
_INTERRUPTED = ("insufficient_system_resource", "abort", "aborted", "error")
# Gemini adds its cause, as in `content_filter: RECITATION`.
_ENDINGS: dict[str, Ending] = {
    "length": "truncated",
    "content_filter": "filtered",
    "function_call_filter": "filtered",
}
# Gemini's documented stand-in, for a call that it did not make.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
# Some streams repeat these in every piece. All other text is added up.
_SAID_WHOLE = ("role", "id", "type", "name", "format")


def body(request: Request, model: ModelConfig, quirks: Quirks) -> dict[str, Any]:
    conversation = request.conversation
    fields: dict[str, Any] = {"messages": conversation.messages(model.identity)}
    if conversation.tools:
        fields["tools"] = conversation.tools
    if constraint := request.constraint and request.constraint():
        fields["messages"] = constraint.added_to(fields["messages"])
        form = {"name": "next_action", "schema": constraint.schema()}
        fields["response_format"] = {"type": "json_schema", "json_schema": form}
    return fitted(fields, request.max_tokens, model, quirks)


def fitted(
    fields: dict[str, Any], cap: int | None, model: ModelConfig, quirks: Quirks
) -> dict[str, Any]:
    """With what this model's entry adds, and what it has turned out to need."""
    fields = fields | {quirks.cap_name: cap}
    if quirks.wants_signatures or quirks.wants_reasoning:
        fields["messages"] = [
            _completed(each, quirks) if each["role"] == "assistant" else each
            for each in fields["messages"]
        ]
    if fields.get("tools") and quirks.tools_without_reasoning:
        fields["reasoning_effort"] = "none"
    if quirks.stream and quirks.takes_stream_options:
        fields["stream_options"] = {"include_usage": True}
    return model.extra_body | fields


def _completed(message: Message, quirks: Quirks) -> Message:
    """Another model's turn, with the fields that this one demands of its own."""
    if quirks.wants_reasoning and not message.get("reasoning_content"):
        message = message | {"reasoning_content": " "}
    if quirks.wants_signatures and (calls := message.get("tool_calls")):
        message = message | {"tool_calls": [_UNSIGNED | calls[0], *calls[1:]]}
    return message


def usage(answer: dict[str, Any]) -> Usage | None:
    return read_usage(answer.get("usage"), "prompt", "completion")


def output(answer: dict[str, Any]) -> Output:
    choice = answer["choices"][0]
    reason = str(choice.get("finish_reason")).partition(":")[0]
    if reason in _INTERRUPTED:
        raise ValueError(f"it was interrupted: {reason}")
    if ending := _ENDINGS.get(reason):
        return Output(choice.get("message") or {}, ending)
    return Output(choice["message"], "whole")


def assemble(chunks: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """The answer that would have come without streaming.

    Not the openai package's own: that needs an `index` on each call, and Gemini sends none.
    """
    message: Message = {}
    calls: list[dict[str, Any]] = []
    reason = counted = None
    for chunk in chunks:
        counted = chunk.get("usage") or counted
        for choice in (chunk.get("choices") or [])[:1]:
            reason = choice.get("finish_reason") or reason
            delta = dict(choice.get("delta") or {})
            for piece in delta.pop("tool_calls", None) or ():
                _add(_call_of(piece, calls), piece)
            _add(message, delta)
    if not reason:
        raise ValueError("its stream broke off")
    message["tool_calls"] = [{k: v for k, v in call.items() if k != "index"} for call in calls]
    return {"choices": [{"message": message, "finish_reason": reason}], "usage": counted}


def _call_of(piece: dict[str, Any], calls: list[dict[str, Any]]) -> dict[str, Any]:
    """The call that a piece continues, or a new one."""
    index, call_id = piece.get("index"), piece.get("id")
    opens_one = index is None and not call_id and (piece.get("function") or {}).get("name")

    def continues(call: dict[str, Any]) -> bool:
        same_id = not (call_id and call.get("id")) or call_id == call["id"]
        return same_id and index in (None, call.get("index"))

    if not opens_one and (earlier := [call for call in calls if continues(call)]):
        return earlier[-1]
    calls.append({})
    return calls[-1]


def _add(whole: dict[str, Any], piece: dict[str, Any]) -> None:
    for key, value in piece.items():
        if isinstance(value, dict):
            _add(whole.setdefault(key, {}), value)
        elif isinstance(value, str | list) and key in whole and key not in _SAID_WHOLE:
            whole[key] += value
        elif value is not None and not whole.get(key):
            whole[key] = value
