"""The Responses API: a request's body, and what its answer or its stream says. Pure.

Nothing is stored at the provider. Each request carries the whole conversation, reasoning included.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from matins.definitions.config import Model as ModelConfig
from matins.definitions.prices import Usage
from matins_worker.model.interface import Request
from matins_worker.model.quirks import Quirks
from matins_worker.model.reading import Output, read_usage
from matins_worker.model.replies import Message

PATH = "/responses"

Item = dict[str, Any]

# An `extra_body` that was written for chat completions: what has moved, and what has not.
_MOVED = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}
_SHARED = {
    *("temperature", "top_p", "parallel_tool_calls", "service_tier", "store", "metadata", "user"),
    *("safety_identifier", "prompt_cache_key", "prompt_cache_retention"),
}
_ENDS = ("response.completed", "response.incomplete", "response.failed")
_OUTPUT_ONLY = ("status", "reasoning")  # A field, and the type of item that it is refused on.


def translates(extra_body: dict[str, Any]) -> bool:
    return all(
        key in _MOVED or key in _SHARED or (key == "tool_choice" and isinstance(value, str))
        for key, value in extra_body.items()
    )


def body(request: Request, model: ModelConfig, quirks: Quirks) -> dict[str, Any]:
    conversation = request.conversation
    items = list(conversation.task)
    for turn in conversation.turns:
        said, *answers = turn.as_sent_to(model.identity)[0]
        own = turn.reply.identity == model.identity and quirks.takes_own_items
        items += (own and turn.reply.items) or _items(said)
        items += (item for answer in answers for item in _items(answer))
    fields: dict[str, Any] = {"input": items}
    if conversation.tools:
        # Left unsaid, `strict` makes every optional parameter a required one.
        fields["tools"] = [
            {"type": "function", **tool["function"], "strict": False} for tool in conversation.tools
        ]
    if request.constraint:
        fields["tool_choice"] = "required"
    return fitted(fields, request.max_tokens, model, quirks)


def fitted(
    fields: dict[str, Any], cap: int | None, model: ModelConfig, quirks: Quirks
) -> dict[str, Any]:
    """With what this model's entry adds, and what it has turned out to need."""
    fields = fields | {"max_output_tokens": cap}
    wanted = {*fields.pop("include", ()), "reasoning.encrypted_content"}
    if quirks.takes_include:
        fields["include"] = sorted(wanted)
    return {"store": False} | _translated(model.extra_body) | fields


def as_input(items: list[Item], quirks: Quirks) -> list[Item]:
    """Those of an agent function, less what the provider would look for among what it stores."""
    if quirks.takes_own_items and all(map(_is_whole, items)):
        return [*map(_without_output_fields, items)]
    others = (item for item in items if item.get("type") != "reasoning")
    return [{key: value for key, value in item.items() if key != "id"} for item in others]


def _is_whole(item: Item) -> bool:
    return item.get("type") != "reasoning" or bool(
        item.get("encrypted_content") or item.get("content")
    )


def _without_output_fields(item: Item) -> Item:
    return {
        k: v for k, v in item.items() if v is not None and (k, item.get("type")) != _OUTPUT_ONLY
    }


def _translated(extra_body: dict[str, Any]) -> dict[str, Any]:
    extra = dict(extra_body)
    for old, (section, new) in _MOVED.items():
        if old in extra:
            extra[section] = {new: extra.pop(old), **extra.get(section, {})}
    return extra


def _items(message: Message) -> Iterator[Item]:
    if message["role"] == "tool":
        result = {"call_id": message["tool_call_id"], "output": message["content"]}
        yield {"type": "function_call_output"} | result
    elif message["content"]:
        yield {"role": message["role"], "content": message["content"]}
    for call in message.get("tool_calls", ()):
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def usage(answer: dict[str, Any]) -> Usage | None:
    return read_usage(answer.get("usage"), "input", "output")


def output(answer: dict[str, Any]) -> Output:
    items, status = answer["output"], answer.get("status") or "completed"
    texts = [
        part.get("text") or part.get("refusal") or ""
        for item in items
        if item["type"] == "message"
        for part in item["content"]
    ]
    calls = [
        {"id": item.get("call_id"), "function": item}
        for item in items
        if item["type"] == "function_call"
    ]
    message = {"content": "\n\n".join(texts), "tool_calls": calls}
    if status == "incomplete":
        reason = (answer.get("incomplete_details") or {}).get("reason")
        return Output(message, "filtered" if reason == "content_filter" else "truncated")
    if status != "completed":
        raise ValueError(f"it was interrupted: {status}")
    return Output(message, "whole", items)


def to_send_back(items: list[Item], message: Message) -> list[Item] | None:
    """The items that `message` was read from, unless the provider would refuse them as input."""
    calls = [item.get("call_id") for item in items if item["type"] == "function_call"]
    reasoning = [item for item in items if item["type"] == "reasoning"]
    if (
        calls != [call["id"] for call in message.get("tool_calls", ())]
        # With only an id, the provider would look for it among what it has stored.
        or not all(map(_is_whole, reasoning))
        or items[-1:] == reasoning[-1:]
    ):
        return None
    return [*map(_without_output_fields, items)]


def assemble(events: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """The answer that would have come without streaming."""
    items = []
    for event in events:
        if event.get("type") == "response.output_item.done":
            items.append(event["item"])
        elif event.get("type") in _ENDS:
            return dict(event["response"], output=items or event["response"].get("output"))
        elif event.get("type") == "error":
            return {"error": event}
    raise ValueError("its stream broke off")
