"""Reading a request's body, within limits, and the fields of a form."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from matins.errors import MatinsError
from matins.payloads import format_bytes, parse_json
from matins.runs.approvals import Answer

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


def decoded(body: bytes, encoding: str, max_bytes: int) -> bytes:
    """`encoding` is the request's Content-Encoding."""
    if encoding.strip().lower() in ("", "identity"):
        if body.startswith(b"\x1f\x8b"):
            raise HTTPException(400, "The body is gzip, so send `Content-Encoding: gzip` with it.")
        return body
    if encoding.strip().lower() not in ("gzip", "x-gzip"):
        raise HTTPException(415, "Of the values of Content-Encoding, only gzip is supported.")
    try:
        plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read(max_bytes + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise HTTPException(400, f"The body cannot be read as gzip: {error}.") from None
    if len(plain) > max_bytes:
        limit = format_bytes(max_bytes)
        raise HTTPException(413, f"Decompressed, the body is over the limit of {limit}.")
    return plain


async def read_form(request: Request, max_bytes: int) -> dict[str, str]:
    body = await read_body(request, max_bytes)
    return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


def json_field(form: Mapping[str, str], name: str) -> Any:
    """None if it was left empty."""
    try:
        return parse_json(form[name]) if form.get(name, "").strip() else None
    except ValueError as error:
        raise MatinsError(f"the {name} is not valid JSON: {error}") from None


def number_field(form: Mapping[str, str], name: str) -> int | None:
    try:
        return int(form[name]) if form.get(name) else None
    except ValueError:
        raise MatinsError(f"the {name} must be a whole number") from None


def answer_in(form: Mapping[str, str], *, approved: bool, by: str) -> Answer:
    """To a question, from the fields in `answer.html`."""
    choice = number_field(form, "choice") if approved else None
    output = json_field(form, "output") if approved else None
    return Answer(
        approved=approved, by=by, comment=form.get("comment"), output=output, choice=choice
    )
