"""One request to an OpenAI-compatible API, inside a deadline."""

import os
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any

import httpx2

from matins.errors import describe
from matins.payloads import encode_json, format_bytes, parse_json
from matins.redaction import redact
from matins.tls import tls_context
from matins.workspace.config import Model
from matins_worker.model.errors import BadRequest, ModelError, ModelTimeout, classify
from matins_worker.model.quirks import Quirks

_quirks: defaultdict[str, Quirks] = defaultdict(Quirks)
_ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_IDLE_SECONDS = 5
_ADVICE = {
    401: "Check the API key for {}.",
    404: "Check the model's name and its base URL, {}, which usually ends in /v1.",
}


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
    deadline = time.monotonic() + timeout
    try:
        with _endpoint(model.base_url, model.api_key, path).post(
            body, trace_id, max(timeout, 0.001)
        ) as response:
            answer = _read(response, deadline, max_bytes)
    except httpx2.TimeoutException:
        raise ModelTimeout(
            f"{model.name} timed out after {timeout:.3g}s.", maybe_billed=True
        ) from None
    except httpx2.HTTPError as cause:
        raise ModelError(
            f"cannot reach {model.name} at {model.base_url} ({describe(cause)}).",
            maybe_billed=not isinstance(cause, httpx2.ConnectError),
        ) from None
    if response.is_success:
        return answer
    try:
        said = parse_json(answer)
    except ValueError:
        said = answer.decode(errors="replace").strip()
    error = classify(model.name, response.status_code, said, response.headers)
    if advice := _ADVICE.get(response.status_code):
        error.args = (f"{str(error).rstrip('.')}. {advice.format(redact(model.base_url))}",)
    raise error


def _read(response: httpx2.Response, deadline: float, max_bytes: int) -> bytes:
    """The client's timeout is for each read, and some providers keep a slow reply alive with blank
    lines. This holds the whole body, an error's included, to a deadline and a size.
    """
    body = bytearray()
    for piece in response.iter_bytes():
        body += piece
        if time.monotonic() > deadline:
            raise httpx2.ReadTimeout("the reply took too long")
        if len(body) > max_bytes:
            raise httpx2.ReadError(f"the reply is over the limit of {format_bytes(max_bytes)}")
    return bytes(body)


class _Endpoint:
    """Not the openai package: one POST is all that is needed, and it takes 0.6 s to import."""

    def __init__(self, base_url: str, api_key: str, path: str) -> None:
        address, mark, query = base_url.partition("?")
        self._url = httpx2.URL(address.rstrip("/") + path + mark + query)
        self._headers = {
            "Authorization": f"Bearer {api_key or 'none'}",
            "Content-Type": "application/json",
            "Accept": "application/json",
            "Accept-Encoding": "gzip",
            "User-Agent": "matins",
        } | {name: value for name, key in _ACCOUNT.items() if (value := os.environ.get(key))}
        # One for each call in flight: a shared client looks at all its connections on every call.
        self._idle: deque[tuple[httpx2.Client, float]] = deque()
        self._lock = threading.Lock()
        self._tls = tls_context()

    @contextmanager
    def post(self, body: bytes, trace_id: str, timeout: float) -> Iterator[httpx2.Response]:
        request = httpx2.Request(
            "POST",
            self._url,
            content=body,
            headers=self._headers | {"X-Trace-Id": trace_id},
            extensions={"timeout": httpx2.Timeout(timeout).as_dict()},
        )
        with self._lock:
            while self._idle and time.monotonic() - self._idle[0][1] > _IDLE_SECONDS:
                self._idle.popleft()[0].close()
            client = self._idle.pop()[0] if self._idle else None
        client = client or httpx2.Client(verify=self._tls, follow_redirects=True)
        try:
            with closing(client.send(request, stream=True)) as response:
                yield response
        finally:
            self._idle.append((client, time.monotonic()))


_endpoint = lru_cache(maxsize=32)(_Endpoint)
