"""One bounded GET, to allowed hosts only."""

import asyncio
import re
import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass

import httpx2

from matins import SkillError
from matins.tls import tls_context

MOST_BYTES = 5 << 20  # After decompression.
_MOST_REDIRECTS = 10
_PORTS = {"http": 80, "https": 443}
_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
# An exception's own text has addresses and numbers in it, which change from call to call.
_CAUSES: dict[type[BaseException], str] = {
    socket.gaierror: "host name not found",
    ConnectionRefusedError: "connection refused",
    httpx2.ProxyError: "the proxy refused",
    httpx2.ConnectError: "cannot connect",
    httpx2.DecodingError: "the response cannot be decompressed",
}


class NoAnswer(Exception):
    """The site is down. The message is the same for as long as the cause is."""


@dataclass(frozen=True)
class Download:
    url: str  # After redirects.
    response: httpx2.Response
    body: bytes
    cut: bool


def allowed_url(address: str | httpx2.URL, hosts: Sequence[str]) -> httpx2.URL:
    """Judged as the client has parsed it, so that the two cannot disagree. Raises SkillError."""
    try:
        url = httpx2.URL(address)
    except (httpx2.InvalidURL, UnicodeError) as error:
        raise SkillError(f"That is not a URL: {error}") from None
    if url.scheme not in _PORTS or not url.raw_host:
        raise SkillError("A URL must start with http:// or https://, and then name a host.")
    if url.userinfo:
        raise SkillError("A URL must have no user name or password before its host.")
    name = url.raw_host.decode().lower()
    name = f"[{name}]" if ":" in name else name
    port = _PORTS[url.scheme] if url.port is None else url.port
    places = [f"{name}:{port}", name] if port == _PORTS[url.scheme] else [f"{name}:{port}"]
    for host in hosts:
        under = host[0] == "*" and _NAME.fullmatch(name)
        if any(place == host or (under and place.endswith(host[1:])) for place in places):
            return url
    raise SkillError(f"{places[-1]} is not allowed. skills.web.hosts has: {', '.join(hosts)}.")


async def download(address: str, hosts: Sequence[str], seconds: float) -> Download:
    """Raises SkillError for a URL that is not allowed, and NoAnswer."""
    url = allowed_url(address, hosts)
    # A new client each time: a monitor must not be answered over an old connection.
    client = httpx2.AsyncClient(
        verify=tls_context(), timeout=None, headers={"User-Agent": "Matins"}
    )
    try:
        # The client's own timeouts are for each read, so a slow drip would outlast them.
        async with asyncio.timeout(seconds), client:
            for _ in range(_MOST_REDIRECTS + 1):
                async with client.stream("GET", url) as response:
                    if not response.next_request:
                        return await _read(response)
                try:
                    url = allowed_url(response.next_request.url, hosts)
                except SkillError as error:
                    raise NoAnswer(
                        f"its redirect was not followed. {str(error).rstrip('.')}"
                    ) from None
    except TimeoutError:
        raise NoAnswer("timed out") from None
    except (httpx2.RequestError, httpx2.InvalidURL, OSError) as error:
        raise NoAnswer(_cause(error)) from None
    raise NoAnswer("too many redirects")


async def _read(response: httpx2.Response) -> Download:
    body = bytearray()
    # The client decompresses a piece at a time.
    async with aclosing(response.aiter_bytes()) as chunks:
        async for chunk in chunks:
            body += chunk
            if len(body) > MOST_BYTES:
                break
    return Download(str(response.url), response, bytes(body[:MOST_BYTES]), len(body) > MOST_BYTES)


def _cause(error: BaseException) -> str:
    chain = list(_chain(error))
    for each in chain:
        if isinstance(each, ssl.SSLCertVerificationError):
            return f"bad TLS certificate: {each.verify_message}"
    found = (words for kind, words in _CAUSES.items() if any(isinstance(e, kind) for e in chain))
    return next(found, "no complete HTTP response")


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    if error:
        yield error
        first = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None
        yield from _chain(first or error.__cause__ or error.__context__)
