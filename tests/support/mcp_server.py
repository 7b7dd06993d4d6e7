"""An MCP server that misbehaves on request. With a port as its argument it serves HTTP."""

import os
import subprocess
import sys
import time

from mcp import MCPError
from mcp.server.mcpserver import MCPServer
from mcp.types import INVALID_PARAMS, CallToolResult, ResourceLink, TextContent, ToolAnnotations

server = MCPServer("probe")
READS = ToolAnnotations(read_only_hint=True)


@server.tool(annotations=READS)
def pid(n: int = 0) -> dict[str, int]:
    return {"pid": os.getpid()}


@server.tool(annotations=READS)
def hang(n: int) -> None:
    subprocess.Popen(["sleep", "3600"])
    time.sleep(3600)


@server.tool()
def append(text: str) -> str:
    with open("ledger", "a") as ledger:  # noqa: PTH123
        ledger.write(text)
    if text == "then fail":
        raise RuntimeError("It broke half-way.")
    if text == "then blame the arguments":
        raise MCPError(INVALID_PARAMS, f"Invalid, with {os.environ['DB_PASS']}.")
    return "done"


@server.tool(annotations=READS)
def mixed() -> CallToolResult:
    link = ResourceLink(type="resource_link", name="report", uri="https://wiki.example/r")
    parts = [TextContent(type="text", text=text) for text in ('{"rows": 3}', "It is stale.")]
    return CallToolResult(content=[*parts, link], structured_content={"rows": 3})


for ending in ("one", "two"):
    server.add_tool(lambda said=ending: said, name="x" * 64 + ending, annotations=READS)


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
