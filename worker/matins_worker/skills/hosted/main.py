"""The program that a skill host runs: it loads skill files and answers one request at a time."""

import functools
import importlib
import importlib.util
import inspect
import json
import os
import resource
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, Protocol

import pydantic_core

from matins import Context, SkillError, Unchanged
from matins.definitions.catalogue import SkillSpec
from matins.errors import describe
from matins.payloads import check_payload
from matins.skills import Skill
from matins_worker.skills.hosted.folder_tools import folder_skills
from matins_worker.skills.protocol import MANIFEST, Reply
from matins_worker.skills.signature import Signature

_PACKAGE = "skills"


class Channel:
    def __init__(self, descriptor: int) -> None:
        connection = socket.socket(fileno=descriptor)
        connection.set_inheritable(False)
        connection.setblocking(True)  # Celery sets a default timeout while it reconnects.
        self.file = connection.makefile("rwb")
        self._lock = threading.Lock()  # A skill may log from several threads.

    def send(self, message: dict[str, Any]) -> None:
        line = json.dumps(message, default=str).encode() + b"\n"
        with self._lock:
            self.file.write(line)
            self.file.flush()


class Tool(Protocol):
    @property
    def kind(self) -> str: ...
    def describe(self, file: str) -> SkillSpec: ...
    def prepare(self, arguments: dict[str, Any]) -> dict[str, Any]: ...
    def call(self, arguments: dict[str, Any], ctx: Context, reconcile: bool) -> Any: ...


class Host:
    def __init__(self, channel: Channel, folder: Path, limits: dict[str, int], tether: str) -> None:
        self._channel = channel
        self._folder = folder
        self._limits = limits
        self._tether = tether
        self._tools: dict[tuple[str, str], Tool] = {}
        self._forgotten: list[str] = []

    def serve(self) -> None:
        self._channel.send({"reply": {"status": "ok"}})
        for line in self._channel.file:
            request = json.loads(line)
            # The worker enforces the deadline too, but it may be frozen. A write must not land
            # after its deadline, when another worker may have read it back as not having happened.
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.setitimer(
                signal.ITIMER_REAL, max(request.pop("deadline") - time.monotonic(), 1e-6)
            )
            self._forgotten = []
            reply = self._answer(getattr(self, request.pop("op")), request)
            signal.setitimer(signal.ITIMER_REAL, 0)
            self._channel.send({"reply": vars(reply) | {"forget": self._forgotten}})

    def load(self, file: str, server: dict[str, Any] | None) -> Reply:
        problems: list[tuple[int | None, str]] = []
        try:
            tools = self._from_server(server) if server else self._from_file(file, problems)
        except BaseException as error:
            missing = isinstance(error, ModuleNotFoundError)
            advice = f". Install it with `{sys.executable} -m pip`" if missing else ""
            return Reply("error", {"line": self._line(error, file)}, describe(error) + advice)
        specs = [tool.describe(file) for tool in tools]
        self._tools |= {(file, spec.tool): tool for spec, tool in zip(specs, tools, strict=True)}
        return Reply("ok", {"skills": [vars(spec) for spec in specs], "problems": problems})

    def _from_server(self, options: dict[str, Any]) -> list[Tool]:
        from matins_worker.skills.hosted.mcp_tools import McpTool, Server  # It takes a second.

        server = Server(options["name"], options, self._tether)
        return [McpTool(server, tool) for tool in server.tools()]

    def _from_file(self, file: str, problems: list[tuple[int | None, str]]) -> list[Tool]:
        if Path(file).name.lower() == MANIFEST:
            return list(map(Signature, folder_skills(self._folder / file)))
        module = importlib.import_module(f"{_PACKAGE}.{Path(file).stem}")
        tools: list[Tool] = []
        for skill in dict.fromkeys(v for v in vars(module).values() if isinstance(v, Skill)):
            try:
                (signature := Signature(skill)).describe(file)
                tools.append(signature)
            except Exception as error:
                code = getattr(inspect.unwrap(skill.function), "__code__", None)
                cause = str(error).partition("\n")[0]
                problems.append((code and code.co_firstlineno, f"{skill.name}: {cause}"))
        return tools

    def prepare(self, file: str, name: str, arguments: dict[str, Any]) -> Reply:
        return Reply("ok", self._tools[file, name].prepare(arguments))

    def call(
        self,
        file: str,
        name: str,
        arguments: dict[str, Any],
        context: dict[str, str],
        reconcile: bool,
    ) -> Reply:
        tool = self._tools[file, name]
        forgotten = self._forgotten
        ctx = Context(
            **context, log=_Log(self._channel), _forget=lambda k: forgotten.append(str(k))
        )
        result = tool.call(arguments, ctx, reconcile)
        if inspect.iscoroutine(result):
            result = _event_loop().run_until_complete(result)
        unchanged = isinstance(result, Unchanged)
        try:
            value = self._to_json(result.value if unchanged else result)
        except ValueError as error:
            fault = f"Its result cannot be stored: {error}"
            if tool.kind == "read":
                return Reply("error", message=fault)
            # The write happened. Losing its result must not make that unknown.
            value = {"note": f"The write was made. {fault}"}
        return Reply("unchanged" if unchanged else "ok", value)

    def _answer(self, operation: Callable[..., Reply], request: dict[str, Any]) -> Reply:
        try:
            return operation(**request)
        except SkillError as error:
            return Reply("refused", message=str(error)[:10_000] or "The skill refused.")
        except BaseException as error:  # Including `sys.exit()`.
            traceback.print_exc()
            line = self._line(error, file := request.get("file", ""))
            place = f" (skills/{file}:{line})" if line else ""
            return Reply("error", message=describe(error) + place)

    def _to_json(self, result: Any) -> Any:
        value = json.loads(pydantic_core.to_json(result), parse_constant=lambda _: None)
        check_payload(value, **self._limits)
        return value

    def _line(self, error: BaseException, file: str) -> int | None:
        path = str(self._folder / file)
        if isinstance(error, SyntaxError) and error.filename == path:
            return error.lineno
        frames = traceback.extract_tb(error.__traceback__)
        return next((frame.lineno for frame in reversed(frames) if frame.filename == path), None)


class _Log:
    """`ctx.log`. The worker writes the lines, so that they carry the run's trace id."""

    def __init__(self, channel: Channel, /, **bound: Any) -> None:
        self._channel = channel
        self._bound = bound

    def bind(self, /, **fields: Any) -> "_Log":
        return _Log(self._channel, **self._bound | fields)

    def _send(self, level: str, event: object, /, *args: object, **fields: Any) -> None:
        if fields.pop("exc_info", None):
            fields["exception"] = traceback.format_exc()
        text = str(event) % args if args else str(event)
        data = pydantic_core.to_jsonable_python(self._bound | fields, fallback=repr)
        self._channel.send({"log": [level, text, data]})

    debug = functools.partialmethod(_send, "debug")
    info = functools.partialmethod(_send, "info")
    warning = functools.partialmethod(_send, "warning")
    error = functools.partialmethod(_send, "error")
    critical = functools.partialmethod(_send, "critical")
    exception = functools.partialmethod(_send, "error", exc_info=True)


@functools.cache
def _event_loop() -> Any:
    """One for the host's life, so that a module's async client works from call to call."""
    import asyncio

    return asyncio.new_event_loop()


def main() -> None:
    options = json.loads(sys.argv.pop())
    # Only this process may hold the tether: see `Host` on the worker's side.
    os.set_inheritable(options["tether"], False)
    tether = os.fdopen(options["tether"], "wb")
    os.register_at_fork(after_in_child=tether.close)
    resource.setrlimit(resource.RLIMIT_DATA, (options["memory"], options["memory"]))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # A cached .pyc hides an edit that keeps a file's size and lands within the same second.
    sys.dont_write_bytecode = True
    folder = Path(options["folder"])
    # Skill files load inside a package, and their folder comes last on the path. So `import
    # helper` and `from . import helper` both work, and a skills/email.py cannot hide Python's.
    spec = ModuleSpec(_PACKAGE, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    sys.path.append(str(folder))
    tether_path = f"/proc/{os.getpid()}/fd/{tether.fileno()}"
    Host(Channel(options["channel"]), folder, options["limits"], tether_path).serve()


if __name__ == "__main__":
    main()
