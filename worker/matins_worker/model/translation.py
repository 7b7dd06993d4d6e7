"""A request for one API, as the other takes it. Pure.

A field that neither is known to have is passed on, since it may be the provider's own.
"""

from collections.abc import Iterator
from typing import Any

from matins_worker.model.replies import Message

Body = dict[str, Any]

_ONLY_IN_CHAT = (
    *("stop", "logprobs", "top_logprobs", "logit_bias", "seed", "frequency_penalty"),
    *("presence_penalty", "audio", "modalities", "prediction", "functions", "function_call"),
)
# These only say what else to send back, or how hard the provider should try.
_NEEDLESS_IN_CHAT = ("include", "store", "truncation", "background", "max_tool_calls")


class Untranslatable(Exception):
    """Its text names the part."""


def for_chat(given: Body) -> Body:
    body = {name: value for name, value in given.items() if name not in _NEEDLESS_IN_CHAT}
    orders = body.pop("instructions", None)
    messages: list[Message] = [{"role": "system", "content": orders}] if orders else []
    for item in body.pop("input"):
        _add_as_message(item, messages)
    if tools := body.pop("tools", None):
        body["tools"] = [_nested(tool, "function") for tool in tools]
    else:  # Chat completions refuses these when there is no tool.
        body = {k: v for k, v in body.items() if k not in ("tool_choice", "parallel_tool_calls")}
    if isinstance(choice := body.get("tool_choice"), dict):
        body["tool_choice"] = _nested(choice, "function")
    text, reasoning = body.pop("text", {}), body.pop("reasoning", {})
    if form := text.get("format"):
        has_schema = form["type"] == "json_schema"
        body["response_format"] = _nested(form, "json_schema") if has_schema else form
    moved = {"verbosity": text.get("verbosity"), "reasoning_effort": reasoning.get("effort")}
    return body | _given(moved) | {"messages": messages}


def for_responses(given: Body) -> Body:
    body = dict(given)
    if body.pop("n", 1) != 1:
        raise Untranslatable("`n`")
    for name in _ONLY_IN_CHAT:
        if body.pop(name, None):
            raise Untranslatable(f"`{name}`")
    body["input"] = [item for message in body.pop("messages") for item in _as_items(message)]
    if "tools" in body:
        # Left unsaid, `strict` is off in chat completions and on here.
        body["tools"] = [{"strict": False} | _flat(tool, "function") for tool in body["tools"]]
    if isinstance(choice := body.get("tool_choice"), dict):
        body["tool_choice"] = _flat(choice, "function")
    form = body.pop("response_format", None)
    if form and form["type"] == "json_schema":
        form = _flat(form, "json_schema")
    text = _given({"format": form, "verbosity": body.pop("verbosity", None)})
    reasoning = _given({"effort": body.pop("reasoning_effort", None)})
    return body | _given({"text": text or None, "reasoning": reasoning or None})


def _add_as_message(item: Body, messages: list[Message]) -> None:
    match item.get("type", "message"):
        case "message":
            role = "system" if item["role"] == "developer" else item["role"]
            messages.append({"role": role, "content": _chat_content(item["content"])})
        case "function_call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": ""})
            function = {"name": item["name"], "arguments": item["arguments"]}
            call = {"id": item["call_id"], "type": "function", "function": function}
            messages[-1].setdefault("tool_calls", []).append(call)
        case "function_call_output":
            content = _chat_content(item["output"])
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": content})
        case "reasoning":
            pass  # Only the model that wrote it can read it.
        case other:
            raise Untranslatable(f"an item of the type `{other}`")


def _chat_content(content: str | list[Body]) -> str | list[Body]:
    """Plain text where that is all there is: some servers take nothing else."""
    if isinstance(content, str):
        return content
    parts = [*map(_chat_part, content)]
    is_text = all(part["type"] == "text" for part in parts)
    return "\n".join(part["text"] for part in parts) if is_text else parts


def _chat_part(part: Body) -> Body:
    match part:
        case {"text": str(text)} | {"refusal": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "input_image", "image_url": str(url)}:
            image = _given({"url": url, "detail": part.get("detail")})
            return {"type": "image_url", "image_url": image}
        case {"type": "input_file"} if not part.get("file_url"):
            return _nested(part | {"type": "file"}, "file")
    raise Untranslatable(f"this `{part['type']}`")


def _as_items(message: Message) -> Iterator[Body]:
    role, content = message["role"], message.get("content") or ""
    if not isinstance(content, str):
        content = [_responses_part(part, role) for part in content]
    if role == "tool":
        yield {
            "type": "function_call_output",
            "call_id": message["tool_call_id"],
            "output": content,
        }
    elif content:
        yield {"role": role, "content": content}
    for call in message.get("tool_calls") or ():
        yield _flat(call, "function") | {"type": "function_call", "call_id": call["id"]}


def _responses_part(part: Body, role: str) -> Body:
    match part:
        case {"text": str(text)} | {"refusal": str(text)}:
            return {"type": "output_text" if role == "assistant" else "input_text", "text": text}
        case {"image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
        case {"type": "file"}:
            return _flat(part, "file") | {"type": "input_file"}
    raise Untranslatable(f"this `{part['type']}`")


def _nested(flat: Body, kind: str) -> Body:
    """Chat completions puts a thing's fields under the name of its type."""
    if flat["type"] != kind:
        raise Untranslatable(f"the type `{flat['type']}`")
    return {"type": kind, kind: _given(flat | {"type": None})}


def _flat(nested: Body, kind: str) -> Body:
    if nested.get("type", kind) != kind:
        raise Untranslatable(f"the type `{nested['type']}`")
    return {"type": kind, **nested[kind]}


def _given(fields: Body) -> Body:
    return {name: value for name, value in fields.items() if value is not None}
