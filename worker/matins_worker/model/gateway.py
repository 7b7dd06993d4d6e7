"""Calls to an OpenAI-compatible model, each inside a deadline."""

import json
import time
from functools import lru_cache
from typing import Any

import httpx2
import openai
import structlog
import tenacity

from matins.errors import describe
from matins.payloads import check_payload, format_bytes, parse_json
from matins.redaction import redact, redact_data
from matins.store.execution.steps import NewStep
from matins.workspace.config import Model
from matins_worker.attempt import Attempt

log = structlog.get_logger()

Message = dict[str, Any]

_TRIES_IN_PLACE = 3
_PASSING_STATUSES = (408, 409, 425, 429)


class ModelError(Exception):
    """The model gave no usable reply, and may give one later."""


class ModelTimeout(ModelError):
    """Not worth waiting for twice on the same worker slot."""


class ModelRefused(Exception):
    """The provider refused the request, and would refuse it again."""


def complete(
    attempt: Attempt, model: Model, messages: list[Message], tools: list[dict[str, Any]]
) -> NewStep:
    request = {"model": model.name, "messages": messages, "tools": tools}
    # A lone surrogate from a skill or a model would make every later request unsendable.
    body = json.dumps(request, ensure_ascii=False).encode(errors="replace")

    def pause(seconds: float) -> None:
        attempt.worker.draining.wait(attempt.allow(seconds))
        attempt.checkpoint()

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: type(error) is ModelError),
        stop=tenacity.stop_after_attempt(_TRIES_IN_PLACE),
        wait=tenacity.wait_exponential(0.25) + tenacity.wait_random(0, 0.1),
        before_sleep=_log_retry,
        sleep=pause,
        reraise=True,
    )
    return retrying(_complete_once, attempt, model, body, len(messages))


def _log_retry(state: tenacity.RetryCallState) -> None:
    log.warning("model call failed", error=str(state.outcome and state.outcome.exception()))


def _complete_once(attempt: Attempt, model: Model, body: bytes, serial: int) -> NewStep:
    settings = attempt.settings
    log.info("calling model", model=model.name)
    try:
        text = _post(attempt, model, body)
        reply = parse_json(text)
        check_payload(reply, max_bytes=settings.max_result_bytes, max_depth=settings.max_depth)
        message = _regular(reply["choices"][0]["message"], serial)
        usage = reply.get("usage") or {}
        tokens = int(usage.get("total_tokens") or 0) or sum(
            int(usage.get(part) or 0) for part in ("prompt_tokens", "completion_tokens")
        )
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ModelError(f"{model.name} sent no chat completion ({describe(error)}).") from error
    return NewStep(
        kind="model", name=model.name, result=redact_data(message), tokens=max(tokens, 0)
    )


def _post(attempt: Attempt, model: Model, body: bytes) -> bytes:
    timeout = attempt.allow(model.timeout.total_seconds())
    deadline, limit = time.monotonic() + timeout, attempt.settings.max_result_bytes
    headers = {"Content-Type": "application/json", "X-Trace-Id": attempt.run.trace_id}
    # Kept in a name until the reply is read: a client closes its sockets when it is collected.
    client = _client(model.base_url, model.api_key)
    try:
        response = client.post(
            "/chat/completions",
            cast_to=httpx2.Response,
            content=body,
            options={"timeout": timeout, "headers": headers},
            stream=True,
        )
        # The client's timeout is for each read, and some providers keep a slow reply alive with
        # blank lines. So read it piece by piece against the deadline.
        received = bytearray()
        try:
            for piece in response.iter_bytes():
                received += piece
                if time.monotonic() > deadline:
                    raise httpx2.ReadTimeout("the reply took too long")
                if len(received) > limit:
                    raise ValueError(f"it is over the limit of {format_bytes(limit)}")
        finally:
            response.close()
        return bytes(received)
    except (openai.APITimeoutError, httpx2.TimeoutException):
        attempt.check_time()
        raise ModelTimeout(f"{model.name} timed out after {timeout:.3g}s.") from None
    except (openai.APIConnectionError, httpx2.HTTPError) as error:
        cause = describe(error.__cause__ or error)
        raise ModelError(f"cannot reach {model.name} at {model.base_url} ({cause}).") from None
    except openai.APIStatusError as error:
        said = error.body.get("message") if isinstance(error.body, dict) else None
        cause = " ".join(redact(str(said or error.body)).split())[:500]
        passing = error.status_code >= 500 or error.status_code in _PASSING_STATUSES
        kind = ModelError if passing else ModelRefused
        raise kind(f"{model.name} answered HTTP {error.status_code}: {cause}") from None


@lru_cache(maxsize=32)
def _client(base_url: str, api_key: str) -> openai.OpenAI:
    # The client insists on a key, and would otherwise take OPENAI_API_KEY to any provider.
    return openai.OpenAI(base_url=base_url, api_key=api_key or "none", max_retries=0)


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
