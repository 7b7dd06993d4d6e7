"""Takes what a skill returns to its end, so that no work is reported that has not been done."""

import asyncio
import functools
import inspect
import json
from base64 import b64encode
from collections.abc import AsyncIterator, Awaitable, Generator
from concurrent.futures import Future
from contextlib import AsyncContextDecorator, ContextDecorator
from typing import Any

import pydantic_core

from matins import File, Unchanged
from matins.payloads import check_payload, format_bytes

_DEPTH = 3  # As in `{"sent": [send(each) for each in people]}`.
_MOST_FILES = 20
_LAZY = (Generator, map, filter, zip, enumerate)


class ScriptFailed(Exception):
    """It ran, and may have done part of its work."""

    def __init__(self, message: str, result: dict[str, Any]) -> None:
        super().__init__(message)
        self.result = result


def finished(value: Any, depth: int = _DEPTH) -> Any:
    """A coroutine or a future is waited for, and a generator becomes the list of what it yields."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Unchanged):
        return Unchanged(finished(value.value, depth))
    if inspect.isawaitable(value):
        return finished(_event_loop().run_until_complete(_awaited(value)), depth)
    if isinstance(value, Future):
        return finished(value.result(), depth)
    if isinstance(value, AsyncIterator):
        return finished(_listed(value), depth)
    # Not any iterator: a cursor or a file is only a handle on work that is done.
    if isinstance(value, _LAZY) or type(value).__module__ == "itertools":
        return finished(list(value), depth)
    if isinstance(value, ContextDecorator | AsyncContextDecorator):
        raise TypeError("it returned a context manager that was never entered; use it in a `with`")
    if depth and type(value) is dict:
        return {key: finished(item, depth - 1) for key, item in value.items()}
    if depth and type(value) in (list, tuple):
        return [finished(item, depth - 1) for item in value]
    return value


def storable(
    result: Any, *, max_bytes: int, max_depth: int, max_file_bytes: int
) -> tuple[Any, list[dict[str, str]]]:
    """As JSON data, with a name and a size for each file; and the files. Raises ValueError."""
    files: dict[str, File] = {}

    def stand_in(file: object) -> dict[str, Any]:
        if not isinstance(file, File):
            raise ValueError(f"{type(file).__name__} is not JSON data")
        if files.setdefault(file.name, file) is not file:
            raise ValueError(f"it has two files named {file.name}")
        return {"file": file.name, "size": len(file.content)}

    text = pydantic_core.to_json(result, fallback=stand_in)
    value = json.loads(text, parse_constant=lambda _: None)
    check_payload(value, max_bytes=max_bytes, max_depth=max_depth)
    if len(files) > _MOST_FILES:
        raise ValueError(f"it has {len(files):,} files, over the limit of {_MOST_FILES}")
    if (size := sum(len(file.content) for file in files.values())) > max_file_bytes:
        raise ValueError(
            f"its files have {size:,} bytes, over the limit of {format_bytes(max_file_bytes)}. "
            "Make them smaller, or raise MATINS_MAX_ATTACHMENT_BYTES"
        )
    return value, [vars(f) | {"content": b64encode(f.content).decode()} for f in files.values()]


async def _awaited(value: Awaitable[Any]) -> Any:
    return await value


async def _listed(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]


@functools.cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One for the host's life, so that a module's async client works from call to call."""
    return asyncio.new_event_loop()
