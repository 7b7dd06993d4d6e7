"""The model, played by a process of its own that costs as little as it can.

A prompt holds `<<NAME TURNS SECONDS>>`: the run's name, how many model calls it makes, and how long
each takes. The first reply asks for a read, the last but one for a write, and the last finishes.
"""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx2

from matins.processes import Child

_TAG = re.compile(rb"<<(\S+) (\d+) ([\d.]+)>>")
_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


def prompt(name: str, turns: int = 3, seconds: float = 0) -> str:
    return f"Find unhealthy services, and open a ticket for each. <<{name} {turns} {seconds}>>"


class Stub:
    def __init__(self, url: str) -> None:
        self.url = url
        self._client = httpx2.Client(base_url=url)

    def finished(self) -> int:
        """How many runs have had their last reply."""
        return int(self._client.get("/finished").json())

    def waiting(self) -> int:
        return int(self._client.get("/waiting").json())

    def first_calls(self) -> dict[str, float]:
        return dict(self._client.get("/first_calls").json())


@contextmanager
def running_stub() -> Iterator[Stub]:
    child = Child([sys.executable, __file__], stdout=subprocess.PIPE)
    try:
        assert child.process.stdout
        yield Stub(f"http://127.0.0.1:{int(child.process.stdout.readline())}")
    finally:
        child.kill()


def _reply(turn: int, turns: int) -> dict[str, Any]:
    name, arguments = "service_health", {"service": f"payments-{turn}"}
    if turn == turns - 1:
        name, arguments = "open_ticket", {"service": "payments", "summary": "It is failing."}
    elif turn == turns:
        name, arguments = "finish", {"verdict": "acted", "headline": "Opened one ticket."}
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{turn}", "type": "function", "function": function}
    message = {"role": "assistant", "content": None, "tool_calls": [call]}
    return {
        "id": "stub",
        "object": "chat.completion",
        "created": 0,
        "model": "stub",
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}],
        "usage": {"prompt_tokens": 400, "completion_tokens": 30, "total_tokens": 430},
    }


async def _serve() -> None:
    ledger: dict[str, Any] = {"finished": 0, "waiting": 0, "first_calls": {}}

    async def complete(body: bytes) -> dict[str, Any]:
        (name, turns, seconds), *_ = _TAG.findall(body)
        ledger["first_calls"].setdefault(name.decode(), time.time())
        if float(seconds):
            ledger["waiting"] += 1
            await asyncio.sleep(float(seconds))
            ledger["waiting"] -= 1
        turn = body.count(b'"tool_call_id"') + 1
        ledger["finished"] += turn == int(turns)
        return _reply(turn, int(turns))

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while head := await reader.readuntil(b"\r\n\r\n"):
                if length := _LENGTH.search(head):
                    answer = await complete(await reader.readexactly(int(length[1])))
                else:
                    answer = ledger[head.split()[1][1:].decode()]
                body = json.dumps(answer).encode()
                writer.write(
                    b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
                    b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
                )
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    server = await asyncio.start_server(converse, "127.0.0.1", backlog=2048)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve())
