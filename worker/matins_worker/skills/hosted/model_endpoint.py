"""What an agent function takes for OpenAI: a server in its own host, which ends with that.

So no web server runs in the worker, and the key is good for one attempt.
"""

import asyncio
import hashlib
import os
import secrets
import socket
import threading
from concurrent.futures import Future
from typing import Any

import uvicorn
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from matins.payloads import encode_json, parse_json
from matins_worker.skills.hosted.channel import Channel
from matins_worker.skills.hosted.streams import as_stream

_APIS = {"/v1/chat/completions": "chat", "/v1/responses": "responses"}
_IDLE_SECONDS = 3600  # Longer than any client keeps a connection, or one could be cut in use.


def start(channel: Channel, max_bytes: int) -> dict[str, str]:
    """Returns the environment variables that lead to it."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    endpoint = _Endpoint(channel, max_bytes)
    config = uvicorn.Config(
        endpoint,
        loop="asyncio",
        http="h11",  # httptools would lose the body of a request that asks for HTTP/2.
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        timeout_keep_alive=_IDLE_SECONDS,
    )
    config.load()  # Here, so that its imports do not race with the function's.
    serve = uvicorn.Server(config).run
    threading.Thread(target=serve, args=([listener],), name="endpoint", daemon=True).start()

    url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    direct = direct if direct == "*" else ",".join(filter(None, (direct, "127.0.0.1")))
    return {
        "OPENAI_BASE_URL": url,
        "OPENAI_API_BASE": url,  # LangChain reads this first.
        "OPENAI_API_KEY": endpoint.key,
        "OPENAI_PROXY": "",
        "no_proxy": direct,
        "NO_PROXY": direct,
        # The Agents SDK would send each prompt to OpenAI, with a key that OpenAI refuses.
        "OPENAI_AGENTS_DISABLE_TRACING": os.environ.get("OPENAI_AGENTS_DISABLE_TRACING", "1"),
    }


class _Endpoint:
    def __init__(self, channel: Channel, max_bytes: int) -> None:
        self.key = f"matins-{secrets.token_urlsafe(32)}"
        self._channel = channel
        self._max_bytes = max_bytes
        self._latest: dict[bytes, Future[dict[str, Any]]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (await self._answer(Request(scope, receive)))(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        given = request.headers.get("authorization", "").encode()
        if not secrets.compare_digest(given, f"Bearer {self.key}".encode()):
            return _refusal(401, "use the key in OPENAI_API_KEY, as it is in this run.")
        if request.method != "POST" or not (api := _APIS.get(path := request.url.path)):
            return _refusal(
                404,
                f"{request.method} {request.url.path} cannot be recorded. A function may use "
                f"{' and '.join(_APIS)}; call anything else from a @skill.",
            )
        text = await request.body()
        try:
            body = parse_json(text, max_bytes=self._max_bytes)
            if not isinstance(body, dict):
                raise ValueError("it is not a JSON object")
            stream, options = body.pop("stream", False), body.pop("stream_options", None)
            # A client that has timed out asks again, and the first call is still being paid for.
            digest = hashlib.sha256(path.encode() + text).digest()
            retried = request.headers.get("x-stainless-retry-count", "0") != "0"
            if not (retried and digest in self._latest):
                self._latest[digest] = self._channel.call("model", api, body)
        except (ValueError, RuntimeError) as error:
            return _refusal(400, f"the request is refused: {error}.")
        answer = await asyncio.wrap_future(self._latest[digest])
        if "error" in answer:
            return _refusal(400, answer["error"])
        if stream:
            return Response(
                as_stream(api, answer["value"], options), media_type="text/event-stream"
            )
        return Response(encode_json(answer["value"]), media_type="application/json")


def _refusal(status: int, why: str) -> Response:
    error = {
        "message": f"Matins: {why}",
        "type": "invalid_request_error",
        "param": None,
        "code": None,
    }
    return Response(encode_json({"error": error}), status, media_type="application/json")
