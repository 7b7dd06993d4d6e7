"""One request to an OpenAI-compatible API, inside a deadline."""

import json
import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import httpx2
import openai

from matins.errors import describe
from matins.payloads import format_bytes
from matins.redaction import redact
from matins.workspace.config import Model

_PASSING_STATUSES = (408, 409, 425, 429)

# OpenAI's newer models refuse `max_tokens`, and many other servers know nothing else.
_OLD_CAP, _NEW_CAP = "max_tokens", "max_completion_tokens"
_wants_new_cap: set[tuple[str, str]] = set()


class ModelError(Exception):
    """The model gave no usable reply, and may give one later."""

    def __init__(self, message: str, *, maybe_billed: bool = False) -> None:
        super().__init__(message)
        self.maybe_billed = maybe_billed


class ModelTimeout(ModelError):
    """Not worth waiting for twice on the same worker slot."""


class ModelRefused(ModelError):
    """The provider refused the request, and would refuse it again."""


def encode(data: Any) -> bytes:
    # A lone surrogate from a skill or a model would make every later request unsendable.
    return json.dumps(data, ensure_ascii=False).encode(errors="replace")


def ask(
    model: Model,
    request: Mapping[str, Any],
    *,
    max_tokens: int,
    timeout: float,
    max_bytes: int,
    trace_id: str,
) -> bytes:
    """The body of the answer. Raises ModelError."""
    identity, deadline = (model.base_url, model.name), time.monotonic() + timeout
    while True:
        cap = _NEW_CAP if identity in _wants_new_cap else _OLD_CAP
        body = encode({"model": model.name, **request, cap: max_tokens})
        try:
            return _post(model, body, deadline, max_bytes, trace_id)
        except (openai.APITimeoutError, httpx2.TimeoutException):
            message = f"{model.name} timed out after {timeout:.3g}s."
            raise ModelTimeout(message, maybe_billed=True) from None
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            cause = error.__cause__ if isinstance(error, openai.OpenAIError) else error
            raise ModelError(
                f"cannot reach {model.name} at {model.base_url} ({describe(cause or error)}).",
                maybe_billed=not isinstance(cause, httpx2.ConnectError),
            ) from None
        except openai.APIStatusError as error:
            if cap == _NEW_CAP or _NEW_CAP not in str(error.body):
                raise _from_status(model, error) from None
            _wants_new_cap.add(identity)


def _post(model: Model, body: bytes, deadline: float, max_bytes: int, trace_id: str) -> bytes:
    # Kept in a name until the reply is read: a client closes its sockets when it is collected.
    client = _client(model.base_url, model.api_key)
    response = client.post(
        "/chat/completions",
        cast_to=httpx2.Response,
        content=body,
        options={
            "timeout": max(deadline - time.monotonic(), 0.001),
            "headers": {"Content-Type": "application/json", "X-Trace-Id": trace_id},
        },
        stream=True,
    )
    # The client's timeout is for each read, and some providers keep a slow reply alive with blank
    # lines. So read it piece by piece against the deadline.
    received = bytearray()
    try:
        for piece in response.iter_bytes():
            received += piece
            if time.monotonic() > deadline:
                raise httpx2.ReadTimeout("the reply took too long")
            if len(received) > max_bytes:
                message = f"{model.name} sent more than the limit of {format_bytes(max_bytes)}."
                raise ModelError(message, maybe_billed=True)
    finally:
        response.close()
    return bytes(received)


def _from_status(model: Model, error: openai.APIStatusError) -> ModelError:
    said = error.body.get("message") if isinstance(error.body, dict) else None
    cause = " ".join(redact(str(said or error.body)).split())[:500]
    passing = error.status_code >= 500 or error.status_code in _PASSING_STATUSES
    kind = ModelError if passing else ModelRefused
    return kind(f"{model.name} answered HTTP {error.status_code}: {cause}")


@lru_cache(maxsize=32)
def _client(base_url: str, api_key: str) -> openai.OpenAI:
    # The client insists on a key, and would otherwise take OPENAI_API_KEY to any provider.
    return openai.OpenAI(base_url=base_url, api_key=api_key or "none", max_retries=0)
