"""Reading a request's body from someone who is not yet known."""

import asyncio

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from matins.payloads import format_bytes

_SECONDS = 30


async def read_body(request: Request, max_bytes: int) -> bytes:
    too_large = HTTPException(413, f"The body is over the limit of {format_bytes(max_bytes)}.")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_SECONDS):
            async for piece in request.stream():
                body += piece
                if len(body) > max_bytes:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body did not arrive within {_SECONDS} s.") from None
    return bytes(body)
