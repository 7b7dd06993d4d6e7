"""One request to an OpenAI-compatible API, inside a deadline."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache
from typing import Any

import httpx2
import openai

from matins.errors import describe
from matins.payloads import encode_json, format_bytes
from matins.workspace.config import Model
from matins_worker.model.errors import BadRequest, ModelError, ModelTimeout, classify
from matins_worker.model.quirks import Quirks

_quirks: defaultdict[str, Quirks] = defaultdict(Quirks)
_bounds: ContextVar[tuple[float, int]] = ContextVar("deadline and size")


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
    quirks, deadline = replace(_quirks[model.identity]), time.monotonic() + timeout
    while True:
        parameters = quirks.parameters(max_tokens, temperature)
        try:
            body = {**request, **parameters}
            answer = post(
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
        else:
            # Only what has worked is kept: a wrong guess must not cripple later runs.
            _quirks[model.identity] = quirks
            return answer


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
    body = encode_json({**model.extra_body, "model": model.name, **request})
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
    _bounds.set((deadline, max_bytes))
    response = _client(model.base_url, model.api_key).post(
        path,
        cast_to=httpx2.Response,
        content=body,
        options={
            "timeout": max(deadline - time.monotonic(), 0.001),
            "headers": {"Content-Type": "application/json", "X-Trace-Id": trace_id},
        },
    )
    return response.content


class _Bounded(httpx2.SyncByteStream):
    """The client's timeout is for each read, and some providers keep a slow reply alive with blank
    lines. This holds the whole body, an error's included, to a deadline and a size.
    """

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __iter__(self) -> Iterator[bytes]:
        deadline, max_bytes = _bounds.get()
        received = 0
        for piece in self._stream:
            if time.monotonic() > deadline:
                raise httpx2.ReadTimeout("the reply took too long")
            if (received := received + len(piece)) > max_bytes:
                raise httpx2.ReadError(f"the reply is over the limit of {format_bytes(max_bytes)}")
            yield piece

    def close(self) -> None:
        self._stream.close()


def _bound(response: httpx2.Response) -> None:
    response.stream = _Bounded(response.stream)


@lru_cache(maxsize=32)
def _client(base_url: str, api_key: str) -> openai.OpenAI:
    return openai.OpenAI(
        base_url=base_url,
        # The client insists on a key, and would otherwise take OPENAI_API_KEY to any provider.
        api_key=api_key or "none",
        max_retries=0,
        http_client=openai.DefaultHttpxClient(event_hooks={"response": [_bound]}),
    )
