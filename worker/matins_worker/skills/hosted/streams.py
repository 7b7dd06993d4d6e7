"""A whole answer, as the events of a stream. A reply is recorded before any of it is seen. Pure."""

from collections.abc import Iterator
from typing import Any

from matins.payloads import encode_json

Event = dict[str, Any]


def as_stream(api: str, answer: dict[str, Any], options: Any) -> bytes:
    if api == "chat":
        with_usage = isinstance(options, dict) and bool(options.get("include_usage"))
        lines = [b"data: " + encode_json(chunk) for chunk in _chunks(answer, with_usage)]
        lines.append(b"data: [DONE]")
    else:
        events: Iterator[Event] = (
            e | {"sequence_number": n} for n, e in enumerate(_events(answer))
        )
        lines = [b"event: %b\ndata: %b" % (e["type"].encode(), encode_json(e)) for e in events]
    return b"".join(line + b"\n\n" for line in lines)


def _chunks(answer: dict[str, Any], with_usage: bool) -> Iterator[Event]:
    chunk = answer | {"object": "chat.completion.chunk", "usage": None}
    for choice in answer["choices"]:
        delta, index = dict(choice["message"]), choice["index"]
        if calls := delta.pop("tool_calls", None):
            delta["tool_calls"] = [call | {"index": n} for n, call in enumerate(calls)]
        said = {"delta": delta, "logprobs": choice.get("logprobs"), "finish_reason": None}
        for part in (said, {"delta": {}, "finish_reason": choice["finish_reason"]}):
            yield chunk | {"choices": [part | {"index": index}]}
    if with_usage:
        yield chunk | {"choices": [], "usage": answer["usage"]}


def _events(answer: dict[str, Any]) -> Iterator[Event]:
    begun: Event = answer | {"status": "in_progress", "output": [], "usage": None}
    for moment in ("created", "in_progress"):
        yield {"type": f"response.{moment}", "response": begun}
    for index, item in enumerate(answer["output"]):
        place = {"output_index": index, "item_id": item.get("id")}
        yield from (event | place for event in _of_item(item))
    yield {"type": f"response.{answer['status']}", "response": answer}


def _of_item(item: dict[str, Any]) -> Iterator[Event]:
    def event(kind: str, **fields: Any) -> Event:
        return {"type": f"response.{kind}", **fields}

    match item["type"]:
        case "function_call":
            yield event("output_item.added", item=item | {"arguments": "", "status": "in_progress"})
            yield event("function_call_arguments.delta", delta=item["arguments"])
            yield event(
                "function_call_arguments.done", name=item["name"], arguments=item["arguments"]
            )
        case "message":
            yield event("output_item.added", item=item | {"content": [], "status": "in_progress"})
            for index, part in enumerate(item["content"]):
                field = "refusal" if part["type"] == "refusal" else "text"
                at: dict[str, Any] = {"content_index": index}
                yield event("content_part.added", **at, part=part | {field: ""})
                yield event(f"{part['type']}.delta", **at, delta=part[field], logprobs=[])
                yield event(f"{part['type']}.done", **at, **{field: part[field]}, logprobs=[])
                yield event("content_part.done", **at, part=part)
        case "reasoning":
            yield event("output_item.added", item=item | {"summary": []})
            for index, part in enumerate(item.get("summary") or ()):
                at = {"summary_index": index}
                yield event("reasoning_summary_part.added", **at, part=part | {"text": ""})
                yield event("reasoning_summary_text.delta", **at, delta=part["text"])
                yield event("reasoning_summary_text.done", **at, text=part["text"])
                yield event("reasoning_summary_part.done", **at, part=part)
        case _:
            yield event("output_item.added", item=item)
    yield event("output_item.done", item=item)
