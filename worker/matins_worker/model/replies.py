"""Makes every provider's reply the same shape. Pure."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from matins.errors import describe
from matins.payloads import check_payload, encode_json, parse_json
from matins.redaction import redact_data
from matins_worker.model.errors import ModelError, classify

Message = dict[str, Any]

# On the high side for English and about right for Chinese, so that a limit errs towards stopping.
BYTES_A_TOKEN = 3

# DeepSeek's, vLLM's and OpenRouter's words for a reply that they gave up on half-way.
_INTERRUPTED = ("insufficient_system_resource", "abort", "aborted", "error")
CUT_SHORT = {
    "length": "The reply was truncated, at a limit of {:,} tokens.",
    "content_filter": "The reply was withheld by the provider's content filter.",
}
_MOST_PLAUSIBLE_TOKENS = 10**9

# What a server with no parser for its model's format leaves around a call.
_THOUGHT = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_WRAPPERS = (("<tool_call>", "</tool_call>"), ("```json", "```"), ("```", "```"))


@dataclass(frozen=True)
class Completion:
    message: Message
    finish_reason: str
    prompt_tokens: int
    reply_tokens: int
    estimated: bool


def size_of(data: Any) -> int:
    return len(encode_json(data))


def estimate_tokens(data: Any) -> int:
    return size_of(data) // BYTES_A_TOKEN + 1


def read_completion(
    name: str, body: bytes, request: dict[str, Any], *, serial: int, max_depth: int
) -> Completion:
    """Raises ModelError. `serial` tells apart the ids that this reply's calls may be given."""
    usage = None
    try:
        reply = parse_json(body)
        check_payload(reply, max_bytes=6 * len(body), max_depth=max_depth)
        usage = _usage(reply.get("usage"))
        if not reply.get("choices") and (error := reply.get("error")):
            # A gateway that has already sent its 200 reports the real status inside.
            code = error.get("code") if isinstance(error, dict) else None
            raise classify(name, code if isinstance(code, int) else 502, error, {})
        choice = reply["choices"][0]
        if choice.get("finish_reason") in _INTERRUPTED:
            raise ValueError(f"it was interrupted: {choice['finish_reason']}")
        offered = [tool["function"]["name"] for tool in request.get("tools", [])]
        message = redact_data(_regular(choice["message"], offered, serial))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        fault = ModelError(
            f"{name} sent no chat completion ({describe(error)}).", maybe_billed=True
        )
        fault.usage = usage
        raise fault from error
    prompt, output = usage or (estimate_tokens(request), estimate_tokens(message))
    reason = str(choice.get("finish_reason"))
    if reason in CUT_SHORT and (half := message.pop("tool_calls", None)):
        # Never made, and never repaired. It stays as text, for whoever looks into it.
        message["content"] += "".join(
            f"{c['function']['name']}({c['function']['arguments']}" for c in half
        )
    return Completion(message, reason, prompt, output, estimated=usage is None)


def _usage(reported: Any) -> tuple[int, int] | None:
    """Some providers leave reasoning out of `completion_tokens`, and some report all zeros."""
    try:
        prompt, output, total = (
            max(int(reported.get(f"{part}_tokens") or 0), 0)
            for part in ("prompt", "completion", "total")
        )
    except (ValueError, TypeError, AttributeError):
        return None
    total = max(total, prompt + output)
    return (prompt, total - prompt) if 0 < total < _MOST_PLAUSIBLE_TOKENS else None


def _regular(message: Message, offered: Collection[str], serial: int) -> Message:
    """Unknown fields stay: some providers demand theirs back."""
    message = {key: value for key, value in message.items() if value is not None}
    content = message.pop("content", None) or message.pop("refusal", "")
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content)
    content, calls = str(content), message.pop("tool_calls", [])
    if legacy := message.pop("function_call", None):
        calls = calls or [{"function": legacy}]
    if not calls and (written := _call_in_text(content, offered)):
        content, calls = "", [{"function": written}]

    regular: dict[str, Any] = {}
    for index, call in enumerate(calls):
        call_id = str(call.get("id") or "")
        if not call_id or call_id in regular:
            call_id = f"call_{serial}_{index}"
        function = call["function"]
        function = {"name": str(function.get("name") or ""), "arguments": _arguments(function)}
        regular[call_id] = call | {"id": call_id, "type": "function", "function": function}
    message |= {"role": "assistant", "content": content}
    return message | ({"tool_calls": list(regular.values())} if regular else {})


def _arguments(function: dict[str, Any]) -> str:
    """As the text of a JSON object, where that is plainly what was meant."""
    arguments = function.get("arguments") or {}
    if not isinstance(arguments, str):
        return json.dumps(arguments, ensure_ascii=False)
    try:
        parsed = parse_json(arguments.strip() or "null")
    except ValueError:
        return arguments
    if isinstance(parsed, str):  # Encoded twice.
        return _arguments({"arguments": parsed})
    return "{}" if parsed is None else arguments


def _call_in_text(content: str, offered: Collection[str]) -> dict[str, Any] | None:
    """Only a whole message that is one call to an offered tool: prose may merely quote one."""
    text = _THOUGHT.sub("", content).strip()
    for opening, closing in _WRAPPERS:
        if text.startswith(opening) and text.endswith(closing):
            text = text.removeprefix(opening).removesuffix(closing)
    try:
        written = parse_json(text)
    except ValueError:
        return None
    match written:
        case {"name": str(name), "arguments": given, **rest} | {
            "name": str(name),
            "parameters": given,
            **rest,
        } if name in offered and not rest.keys() - {"type"}:
            return {"name": name, "arguments": given}
    return None
