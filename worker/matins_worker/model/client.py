"""One request to an OpenAI-compatible API, inside a deadline."""

import time
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import httpx2
import openai

from matins.errors import describe
from matins.payloads import format_bytes
from matins.workspace.config import Model
from matins_worker.model.errors import BadRequest, ModelError, ModelTimeout, classify
from matins_worker.model.quirks import Quirks
from matins_worker.model.replies import encode

_quirks: defaultdict[str, Quirks] = defaultdict(Quirks)


def ask(
    model: Model,
    request: Mapping[str, Any],
    *,
    max_tokens: int,
    temperature: float | None = None,
    timeout: float,
    max_bytes: int,
    trace_id: str,
) -> bytes:
    """The body of the answer. Raises ModelError."""
    quirks, deadline = _quirks[model.identity], time.monotonic() + timeout
    while True:
        parameters = quirks.parameters(max_tokens, temperature)
        try:
            body = {**request, **parameters}
            return post(
                model,
                "/chat/completions",
                body,
                timeout=timeout,
                max_bytes=max_bytes,
                trace_id=trace_id,
            )
        except BadRequest as refusal:
            if not quirks.learn(str(refusal), parameters):
                raise
        timeout = deadline - time.monotonic()


def post(
    model: Model,
    path: str,
    request: Mapping[str, Any],
    *,
    timeout: float,
    max_bytes: int,
    trace_id: str,
) -> bytes:
    """The body of the answer. Raises ModelError."""
    body = encode({**model.extra_body, "model": model.name, **request})
    try:
        return _exchange(model, path, body, time.monotonic() + timeout, max_bytes, trace_id)
    except (openai.APITimeoutError, httpx2.TimeoutException):
        raise ModelTimeout(
            f"{model.name} timed out after {timeout:.3g}s.", maybe_billed=True
        ) from None
    except (openai.APIConnectionError, httpx2.HTTPError) as error:
        cause = error.__cause__ if isinstance(error, openai.OpenAIError) else error
        raise ModelError(
            f"cannot reach {model.name} at {model.base_url} ({describe(cause or error)}).",
            maybe_billed=not isinstance(cause, httpx2.ConnectError),
        ) from None
    except openai.APIStatusError as error:
        raise classify(model.name, error.status_code, error.body, error.response.headers) from None


def _exchange(
    model: Model, path: str, body: bytes, deadline: float, max_bytes: int, trace_id: str
) -> bytes:
    # Kept in a name until the reply is read: a client closes its sockets when it is collected.
    client = _client(model.base_url, model.api_key)
    response = client.post(
        path,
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


@lru_cache(maxsize=32)
def _client(base_url: str, api_key: str) -> openai.OpenAI:
    # The client insists on a key, and would otherwise take OPENAI_API_KEY to any provider.
    return openai.OpenAI(base_url=base_url, api_key=api_key or "none", max_retries=0)
