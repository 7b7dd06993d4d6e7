"""Makes what either API answered regular: its message, its ending and its usage. Pure."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from matins.definitions.prices import Usage
from matins.payloads import parse_json
from matins_worker.model.replies import Message
from matins_worker.model.written_calls import calls_in_text

Ending = Literal["whole", "truncated", "filtered"]

_MOST_PLAUSIBLE_TOKENS = 10**9


@dataclass(frozen=True)
class Output:
    """What an API says that the model said."""

    message: Message
    ending: Ending
    items: list[dict[str, Any]] | None = None


def read_usage(reported: Any, prompt: str, reply: str) -> Usage | None:
    """The APIs differ only in their words for a prompt and a reply.

    Some providers leave reasoning out of the reply's count, and some report all zeros.
    """

    def count(fields: Any, *names: str) -> int:
        return max(0, *(int(fields.get(name) or 0) for name in names))

    try:
        read, written = count(reported, f"{prompt}_tokens"), count(reported, f"{reply}_tokens")
        total = max(count(reported, "total_tokens"), read + written)
        details = reported | (reported.get(f"{prompt}_tokens_details") or {})
        cached = min(count(details, "cached_tokens", "prompt_cache_hit_tokens"), read)
        stored = count(details, "cache_write_tokens", "cache_creation_input_tokens")
    except (ValueError, TypeError, AttributeError, OverflowError):
        return None
    usage = Usage(read, total - read, cached, min(stored, read - cached))
    return usage if 0 < total < _MOST_PLAUSIBLE_TOKENS else None


def regular(output: Output, offered: Collection[str], serial: int) -> Message:
    """Unknown fields stay: some providers demand theirs back.

    `serial` tells apart the ids that this reply's calls may be given.
    """
    message = {key: value for key, value in output.message.items() if value is not None}
    content = message.pop("content", None) or message.pop("refusal", "")
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content)
    content, calls = str(content), message.pop("tool_calls", [])
    if legacy := message.pop("function_call", None):
        calls = calls or [{"function": legacy}]
    if output.ending != "whole":
        # Never made, and never repaired. They stay as text, for whoever looks into it.
        halves = (call["function"] for call in calls)
        content += "".join(f"{half.get('name')}({half.get('arguments')}" for half in halves)
        calls = []
    elif not calls and (written := calls_in_text(content, offered)):
        content, calls = "", [{"function": call} for call in written]

    by_id: dict[str, Any] = {}
    for index, call in enumerate(calls):
        call_id = str(call.get("id") or "")
        if not call_id or call_id in by_id:
            call_id = f"call_{serial}_{index}"
        function = call["function"]
        function = {"name": str(function.get("name") or ""), "arguments": _arguments(function)}
        by_id[call_id] = call | {"id": call_id, "type": "function", "function": function}
    message |= {"role": "assistant", "content": content}
    return message | ({"tool_calls": list(by_id.values())} if by_id else {})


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
