"""Makes a provider's answer regular."""

import json
from dataclasses import dataclass
from typing import Any

from matins.errors import describe
from matins.payloads import check_payload, parse_json
from matins.redaction import redact_data
from matins_worker.model.client import ModelError, encode

Message = dict[str, Any]

# On the high side for English and about right for Chinese, so that a limit errs towards stopping.
_BYTES_A_TOKEN = 3


@dataclass(frozen=True)
class Completion:
    message: Message
    cut_off: bool
    prompt_tokens: int
    reply_tokens: int
    estimated: bool


def estimate_tokens(data: Any) -> int:
    return len(encode(data)) // _BYTES_A_TOKEN + 1


def read_completion(
    name: str, body: bytes, *, serial: int, prompt_estimate: int, max_depth: int
) -> Completion:
    """Raises ModelError. `serial` tells apart the ids that this reply's calls may be given."""
    try:
        reply = parse_json(body)
        check_payload(reply, max_bytes=6 * len(body), max_depth=max_depth)
        choice, usage = reply["choices"][0], reply.get("usage") or {}
        message = redact_data(_regular(choice["message"], serial))
        prompt, output, total = (
            max(int(usage.get(f"{part}_tokens") or 0), 0)
            for part in ("prompt", "completion", "total")
        )
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"{name} sent no chat completion ({describe(error)})."
        raise ModelError(cause, maybe_billed=True) from error
    # Some providers leave reasoning out of `completion_tokens`, and some report all zeros.
    if estimated := not (total := max(total, prompt + output)):
        prompt, total = prompt_estimate, prompt_estimate + estimate_tokens(message)
    if cut_off := choice.get("finish_reason") == "length":
        message.pop("tool_calls", None)  # Half a call is never made.
    return Completion(message, cut_off, prompt, total - prompt, estimated)


def _regular(message: Message, serial: int) -> Message:
    """The reply as it will be sent back. Unknown fields stay: some providers demand theirs."""
    message = {key: value for key, value in message.items() if value is not None}
    calls, seen = [], set()
    for index, call in enumerate(message.pop("tool_calls", [])):
        call_id = call.get("id")
        if not call_id or call_id in seen:
            call_id = f"call_{serial}_{index}"
        seen.add(call_id)
        arguments = call["function"].get("arguments") or "{}"
        function = {
            "name": str(call["function"].get("name") or ""),
            "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
        }
        calls.append(call | {"id": call_id, "type": "function", "function": function})
    return {"content": "", **message, "role": "assistant"} | (
        {"tool_calls": calls} if calls else {}
    )
