"""An MCP server's tools, as skills. Each host keeps its own connection, and so its own server."""

import asyncio
import hashlib
import json
import re
import shutil
import sys
import threading
from collections import Counter
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from fnmatch import fnmatchcase
from typing import Any, Literal, TypeVar

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult, EmbeddedResource, ResourceLink, TextContent, Tool

from matins import Context, SkillError
from matins.definitions import validation
from matins.definitions.catalogue import SkillSpec
from matins_worker.skills.sameness import same_value

T = TypeVar("T")

_NAME_CHARS = 64


class Server:
    def __init__(self, name: str, options: dict[str, Any], tether: str) -> None:
        self.name = name
        self.options = options
        self._tether = tether
        # In a thread, so that a connection is served between calls too.
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._client: mcp.Client | None = None
        self._holding: Future[None] | None = None

    def tools(self) -> list[Tool]:
        """Asks the server afresh, and reconnects if it has died or forgotten our session."""
        if self._client:
            with suppress(Exception):
                return self._wait(self._list(self._client))
        return self._wait(self._list(self._connect()))

    def call(self, tool: str, arguments: dict[str, Any], ctx: Context) -> CallToolResult:
        meta: Any = {"traceparent": ctx.traceparent} if ctx.traceparent else None
        return self._wait((self._client or self._connect()).call_tool(tool, arguments, meta=meta))

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _list(self, client: mcp.Client) -> list[Tool]:
        page = await client.list_tools(cache_mode="refresh")
        tools = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor, cache_mode="refresh")
            tools += page.tools
        return tools

    def _connect(self) -> mcp.Client:
        if self._holding:
            self._holding.cancel()
        self._client = None
        connected: Future[mcp.Client] = Future()
        self._holding = asyncio.run_coroutine_threadsafe(self._hold(connected), self._loop)
        self._client = connected.result()
        return self._client

    async def _hold(self, connected: "Future[mcp.Client]") -> None:
        """A connection must be opened and closed by one task."""
        try:
            async with AsyncExitStack() as stack:
                # A write that has happened must not turn into an error over its result's shape.
                client = mcp.Client(await self._transport(stack), validate_tool_results=False)
                connected.set_result(await stack.enter_async_context(client))
                await asyncio.Event().wait()
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if not connected.done():
                connected.set_exception(error)

    async def _transport(self, stack: AsyncExitStack) -> Any:
        if url := self.options["url"]:
            http = httpx2.AsyncClient(headers=self.options["headers"], timeout=None)
            return streamable_http_client(url, http_client=await stack.enter_async_context(http))
        command = self.options["command"]
        if not shutil.which(command[0], path=self.options["env"].get("PATH")):
            raise FileNotFoundError(f"the program {command[0]} is not on the PATH")
        launcher = ["-Pm", f"{__package__}.tethered", self._tether]
        return mcp.StdioServerParameters(
            command=sys.executable, args=[*launcher, *command], env=self.options["env"]
        )


def tools_of(options: dict[str, Any], tether: str) -> list["McpTool"]:
    """Providers take only some names. Tools that would get the same one get a hash in it."""
    server = Server(options["name"], options, tether)
    tools = {f"{server.name}_{tool.name}": tool for tool in server.tools()}
    names = {full: re.sub(r"[^A-Za-z0-9_-]", "_", full)[:_NAME_CHARS] for full in tools}
    uses = Counter(names.values())
    for full, name in names.items():
        if uses[name] > 1 and name != full:
            names[full] = (
                f"{name[: _NAME_CHARS - 9]}_{hashlib.sha256(full.encode()).hexdigest()[:8]}"
            )
    return [McpTool(server, tool, names[full]) for full, tool in tools.items()]


class McpTool:
    def __init__(self, server: Server, tool: Tool, name: str) -> None:
        self._name = name
        self._server = server
        self._tool = tool
        hints = tool.annotations
        listed = any(fnmatchcase(tool.name, glob) for glob in server.options["read_only"])
        reads = listed or bool(hints and hints.read_only_hint)
        self.kind: Literal["read", "write"] = "read" if reads else "write"
        self._idempotent = bool(hints and hints.idempotent_hint)

    def describe(self, file: str) -> SkillSpec:
        tool = self._tool
        return SkillSpec(
            name=self._name,
            tool=tool.name,
            kind=self.kind,
            description=tool.description or tool.title or "",
            parameters={"type": "object", "properties": {}} | tool.input_schema,
            timeout=self._server.options["timeout"],
            policy="resend" if self._idempotent else "ask",
            file=file,
            origin=f"{file}/{tool.name}",
        )

    def prepare(self, arguments: dict[str, Any], earlier: Any) -> dict[str, Any]:
        self._validate(arguments)
        self._server.tools()  # A server that is dead now must not make the write unknown.
        return {"arguments": arguments, "key": None, "repeats": same_value(arguments, earlier)}

    def call(self, arguments: dict[str, Any], ctx: Context, reconcile: bool) -> Any:
        self._validate(arguments)
        try:
            result = self._server.call(self._tool.name, arguments, ctx)
        except Exception:
            # Even "invalid params" can come from inside a handler that has already acted.
            if self.kind == "write":
                raise
            self._server.tools()
            result = self._server.call(self._tool.name, arguments, ctx)
        texts, data = [*map(_as_text, result.content)], result.structured_content
        if result.is_error:
            text = "\n".join(texts) or json.dumps(data, ensure_ascii=False)
            # A server reports "no such file" and "crashed half-way" alike.
            certain = self.kind == "read" or self._server.options["errors_change_nothing"]
            raise SkillError(text) if certain else RuntimeError(text)
        return "\n".join(texts) if data is None else _with_text(data, texts)

    def _validate(self, arguments: dict[str, Any]) -> None:
        try:
            faults = validation.faults(self._tool.input_schema, arguments)
        except Exception:  # A schema that we cannot read is the server's to enforce.
            return
        if faults:
            raise SkillError(f"Bad arguments, so nothing was done. {faults}")


def _as_text(part: Any) -> str:
    if isinstance(part, TextContent):
        return part.text
    if isinstance(part, ResourceLink):
        return f"[{part.title or part.name}]({part.uri}) {part.description or ''}".strip()
    if isinstance(part, EmbeddedResource):
        return getattr(part.resource, "text", None) or f"[{part.resource.uri} left out: not text]"
    return f"[{part.type} left out]"


def _with_text(data: Any, texts: list[str]) -> Any:
    """Most servers send the same data twice, and wrap what is no object in `result`."""
    inner = data.get("result") if isinstance(data, dict) and len(data) == 1 else None
    said = [data, inner, *(inner if isinstance(inner, list) else ())]
    known = {json.dumps(each, sort_keys=True) for each in said}
    if not (news := [text for text in texts if text and not _readings(text) & known]):
        return data
    return (data if isinstance(data, dict) else {"result": data}) | {"_text": "\n".join(news)}


def _readings(text: str) -> set[str]:
    try:
        return {json.dumps(text), json.dumps(json.loads(text), sort_keys=True)}
    except ValueError:
        return {json.dumps(text)}
