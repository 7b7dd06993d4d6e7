"""One provider's address and credentials, behind the openai package."""

import os
import re
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, NamedTuple

import httpx2
import openai

from matins.definitions.config import Model as ModelConfig
from matins.errors import describe
from matins.payloads import encode_json, format_bytes, parse_json
from matins.redaction import redact
from matins.tls import tls_context
from matins_worker.model.errors import ModelError, ModelRefused, ModelTimeout, classify, in_a_200

_OPENAI_HOST = re.compile(r"(.+\.)?api\.openai\.com")
_AZURE_HOST = re.compile(r".+\.(openai|cognitiveservices|services\.ai)\.azure\.\w+")
# Portals show the whole address of a call, and people paste it.
_OPERATION = re.compile(r"(/(chat/completions|responses|embeddings))?/*$")
_DEPLOYMENT = re.compile(r"(.*/openai)/deployments/([^/]+)")
_IDLE_CONNECTIONS = 100

_max_bytes: ContextVar[int] = ContextVar("max_bytes")


class _Route(NamedTuple):
    client: openai.OpenAI
    deployment: str | None  # Azure's, where it has to go in the body.
    params: dict[str, str]
    headers: dict[str, Any]


def at_openai(model: ModelConfig) -> bool:
    return bool(_OPENAI_HOST.fullmatch(httpx2.URL(model.base_url).host))


def post(
    model: ModelConfig,
    path: str,
    body: dict[str, Any],
    *,
    timeout: float,
    max_bytes: int,
    trace_id: str,
    traceparent: str | None = None,
    assemble: Callable[[Iterable[Any]], Any] = list,
) -> Any:
    """The answer's JSON, or what `assemble` makes of its stream.

    Raises ModelError, and ValueError for an answer that is not JSON.
    """
    client, deployment, params, headers = _route(model.base_url, model.api_key, path)
    _max_bytes.set(max_bytes)
    with _as_model_errors(model, timeout):
        # The typed methods would copy and check the whole conversation at each call.
        response = client.post(
            path,
            content=encode_json(body | {"model": deployment or model.name}),
            cast_to=httpx2.Response,
            options={
                "timeout": max(timeout, 0.001),
                "params": params,
                "headers": headers
                | {"X-Trace-Id": trace_id, "traceparent": traceparent or openai.omit},
            },
        )
        if response.headers.get("content-type", "").startswith("text/event-stream"):
            return assemble(openai.Stream(cast_to=object, response=response, client=client))
        return parse_json(response.content)


@lru_cache(maxsize=256)
def _route(base_url: str, api_key: str, path: str) -> _Route:
    url, deployment = _address(base_url, path)
    client = _client(str(url.copy_with(query=None)), api_key)
    return _Route(client, deployment, dict(url.params), _headers(api_key, url, client))


def _address(base_url: str, path: str) -> tuple[httpx2.URL, str | None]:
    """The base URL for a call, and the Azure deployment if that has to go in the body."""
    url = httpx2.URL(base_url)
    prefix = _OPERATION.sub("", url.raw_path.decode().partition("?")[0], count=1)
    if path == "/responses" and (deployed := _DEPLOYMENT.fullmatch(prefix)):
        return url.copy_with(path=f"{deployed[1]}/v1", query=None), deployed[2]
    if _AZURE_HOST.fullmatch(url.host) and prefix in ("", "/openai"):
        return url.copy_with(path="/openai/v1", query=None), None
    return url.copy_with(path=prefix), None


def _headers(api_key: str, url: httpx2.URL, client: openai.OpenAI) -> dict[str, Any]:
    # The package adds what OPENAI_ORG_ID and the like say, and that is for OpenAI alone.
    headers: dict[str, Any] = {}
    if not _OPENAI_HOST.fullmatch(url.host):
        headers = dict.fromkeys(client.default_headers, openai.omit)
    headers |= {"Authorization": f"Bearer {client.api_key}", "User-Agent": "matins"}
    headers |= {"Content-Type": "application/json", "Accept": "application/json"}
    at_azure = _AZURE_HOST.fullmatch(url.host) or re.search(r"/openai/(deployments|v1)", url.path)
    if at_azure and not api_key.startswith("eyJ"):  # An Entra token is a JWT, not a key.
        headers["api-key"] = api_key
    return headers


@lru_cache(maxsize=64)
def _client(base_url: str, api_key: str) -> openai.OpenAI:
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=_IDLE_CONNECTIONS)
    try:
        http = _Bounded(verify=tls_context(), limits=limits, follow_redirects=True)
    except (ValueError, httpx2.InvalidURL) as error:
        names = ", ".join(name for name in os.environ if name.lower().endswith("_proxy"))
        raise ModelRefused(
            f"cannot use the proxy ({redact(describe(error))}). "
            f"Check {names}: a proxy's URL starts with http://, https:// or socks5://."
        ) from None
    return openai.OpenAI(
        base_url=base_url, api_key=api_key or "none", max_retries=0, http_client=http
    )


@contextmanager
def _as_model_errors(model: ModelConfig, timeout: float) -> Iterator[None]:
    try:
        yield
    except openai.APITimeoutError:
        raise ModelTimeout(
            f"{model.name} timed out after {timeout:.3g}s.", maybe_billed=True
        ) from None
    except openai.APIConnectionError as error:
        cause = error.__cause__ or error
        raise ModelError(
            f"cannot reach {model.name} at {model.base_url} ({describe(cause)}).",
            maybe_billed=not isinstance(cause, httpx2.ConnectError | httpx2.ProxyError),
        ) from None
    except openai.APIStatusError as error:
        raise classify(model, error.status_code, error.body, error.response.headers) from None
    except openai.APIError as error:  # In the middle of a stream.
        raise in_a_200(model, error.body) from None


class _Bounded(httpx2.Client):
    """Holds a whole answer, an error's included, to the request's timeout and to a size.

    A timeout is otherwise for each read, and some providers keep a slow reply alive.
    """

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        deadline = time.monotonic() + request.extensions["timeout"]["read"]
        body, most, options["stream"] = bytearray(), _max_bytes.get(), True
        with (
            closing(super().send(request, **options)) as response,
            _cut_off_at(deadline, response),
        ):
            for piece in response.iter_bytes():
                body += piece
                if len(body) > most:
                    raise httpx2.ReadError(f"the reply is over the limit of {format_bytes(most)}")
        response.headers.pop("content-encoding", None)
        return httpx2.Response(
            response.status_code, headers=response.headers, content=bytes(body), request=request
        )


@contextmanager
def _cut_off_at(deadline: float, response: httpx2.Response) -> Iterator[None]:
    """A read that is already waiting can only be ended from another thread."""

    def hang_up() -> None:
        with suppress(OSError):
            response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RD)

    (timer := threading.Timer(deadline - time.monotonic(), hang_up)).start()
    try:
        yield
    except httpx2.TransportError:
        if time.monotonic() < deadline:
            raise
    finally:
        timer.cancel()
    if time.monotonic() >= deadline:
        raise httpx2.ReadTimeout("the reply took too long")
