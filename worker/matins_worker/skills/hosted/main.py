"""What a skill host does: it loads skill files, and answers one request at a time."""

import os
import resource
import signal
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, Protocol

from matins import Context, SkillError, Unchanged
from matins.definitions.catalogue import EVERYDAY, MANIFEST, SkillSpec
from matins.processes import kill_first_when_short_of_memory
from matins_worker.skills.everyday.loading import signatures
from matins_worker.skills.hosted import modules
from matins_worker.skills.hosted.channel import Channel, Log
from matins_worker.skills.hosted.folder_tools import folder_skills
from matins_worker.skills.hosted.results import ScriptFailed, finished, storable
from matins_worker.skills.protocol import Reply
from matins_worker.skills.signature import Signature

_LONGEST_MESSAGE = 100_000


class Tool(Protocol):
    @property
    def kind(self) -> str: ...
    def describe(self, file: str) -> SkillSpec: ...
    def prepare(self, arguments: dict[str, Any], earlier: Any) -> dict[str, Any]: ...
    def call(self, arguments: dict[str, Any], ctx: Context, reconcile: bool) -> Any: ...


class Host:
    """Each public method but `serve` answers the request of its name."""

    def __init__(self, channel: Channel, tether: str) -> None:
        self._channel = channel
        self._tether = tether
        self._folder = Path()
        self._limits: dict[str, int] = {}
        self._tools: dict[tuple[str, str], Tool] = {}
        self._forgotten: list[str] = []

    def serve(self) -> None:
        for request in self._channel.requests():
            # The worker enforces the deadline too, but it may be frozen. A write must not land
            # after its deadline, when another worker may have read it back as not having happened.
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.setitimer(
                signal.ITIMER_REAL, max(request.pop("deadline") - time.monotonic(), 1e-6)
            )
            self._forgotten, op, before = [], request.pop("op"), _surroundings()
            reply = self._answer(getattr(self, op), request)
            signal.setitimer(signal.ITIMER_REAL, 0)
            spoilt = reply.spoilt or (op in ("prepare", "call") and _surroundings() != before)
            self._channel.reply(replace(reply, forget=self._forgotten, spoilt=spoilt))

    def start(
        self,
        environment: dict[str, str],
        folder: str,
        memory: int,
        limits: dict[str, int],
    ) -> Reply:
        os.environ.clear()
        os.environ.update(environment)
        self._folder, self._limits = Path(folder), limits
        os.chdir(self._folder.parent)  # The workspace may be a link that has moved on since.
        modules.import_from(self._folder)
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        kill_first_when_short_of_memory()
        with suppress(OSError):  # For `ps` and `top`.
            Path("/proc/self/comm").write_text("matins-host")
        return Reply("ok")

    def load(self, file: str, server: dict[str, Any] | None) -> Reply:
        found = modules.Found()
        tools: Sequence[Tool]
        try:
            if server and file.startswith(EVERYDAY):
                tools = signatures(file, server)
            elif server:
                from matins_worker.skills.hosted.mcp_tools import tools_of  # It takes a second.

                tools = tools_of(server, self._tether)
            elif Path(file).name.lower() == MANIFEST:
                tools = [*map(Signature.of, folder_skills(self._folder / file))]
            else:
                tools = (found := modules.skills_in(file)).signatures
        except BaseException as error:
            self._end_if_a_fork(error)
            missing = isinstance(error, ModuleNotFoundError)
            advice = (
                f". Install it with `{sys.executable} -m pip install PACKAGE`" if missing else ""
            )
            return Reply("error", {"line": self._line(error, file)}, _named(error), suffix=advice)
        specs = []
        for tool in tools:
            specs.append(vars(spec := tool.describe(file)))
            self._tools[file, spec.tool] = tool
        notes = {"problems": found.problems, "warnings": found.warnings}
        return Reply("ok", {"skills": specs, **notes})

    def prepare(self, file: str, name: str, arguments: dict[str, Any], earlier: Any) -> Reply:
        return Reply("ok", self._tools[file, name].prepare(arguments, earlier))

    def call(
        self,
        file: str,
        name: str,
        arguments: dict[str, Any],
        context: dict[str, Any],
        reconcile: bool,
        bare: bool,
    ) -> Reply:
        tool, forgotten = self._tools[file, name], self._forgotten
        if bare and isinstance(tool, Signature):
            tool = tool.without_decorators()
        ctx = Context(
            **context,
            log=Log(self._channel, self._channel.open_request),
            _forget=lambda key: forgotten.append(str(key)),
            _unhandled=partial(self._channel.unhandled, self._channel.open_request),
        )
        result = finished(tool.call(arguments, ctx, reconcile))
        if reconcile and (result is False or (type(result) is list and not result)):
            why = f"Its reconcile function returned {result}: for `not found`, it must return None."
            return Reply("error", message=why)
        unchanged = isinstance(result, Unchanged)
        try:
            value, files = storable(result.value if unchanged else result, **self._limits)
        except ValueError as error:
            fault = f"Its result cannot be stored: {error}"
            if tool.kind == "read":
                return Reply("error", message=fault)
            # The write happened. Losing its result must not make that unknown.
            value, files = {"note": f"The write was made. {fault}"}, []
        return Reply("unchanged" if unchanged else "ok", value, files=files)

    def open_endpoint(self) -> Reply:
        from matins_worker.skills.hosted import model_endpoint  # Most hosts need no web server.

        os.environ.update(model_endpoint.start(self._channel, self._limits["max_bytes"]))
        return Reply("ok")

    def run(self, file: str, name: str, context: dict[str, Any]) -> Reply:
        from matins_worker.skills.hosted.function import run_function

        tool, log = self._tools[file, name], Log(self._channel, self._channel.open_request)
        try:
            return run_function(
                lambda ctx: tool.call({}, ctx, False), context, self._channel, log, self._limits
            )
        except BaseException as error:
            self._end_if_a_fork(error)
            trace = traceback.format_exc()[-_LONGEST_MESSAGE:]
            return Reply(
                "error", None, _named(error), suffix=self._place(error, file), traceback=trace
            )

    def _answer(self, operation: Callable[..., Reply], request: dict[str, Any]) -> Reply:
        try:
            reply = operation(**request)
        except BaseException as error:  # Including `sys.exit()`.
            self._end_if_a_fork(error)
            return self._failure(error, request.get("file", ""))
        self._end_if_a_fork(SystemExit())
        return reply

    def _failure(self, error: BaseException, file: str) -> Reply:
        if isinstance(error, SkillError):
            return Reply("refused", message=str(error)[:_LONGEST_MESSAGE] or "The skill refused.")
        if isinstance(error, ScriptFailed):
            return Reply("failed", error.result, str(error))
        traceback.print_exc()
        place = self._place(error, file)
        return Reply("error", None, _named(error), suffix=place, spoilt=type(error) is MemoryError)

    def _end_if_a_fork(self, cause: BaseException) -> None:
        """A skill's child that returns or raises would otherwise carry on as a second host."""
        if self._channel.is_in_a_fork:
            _exit_as_python_would(cause)

    def _place(self, error: BaseException, file: str) -> str:
        line = self._line(error, file)
        return f" (skills/{file}:{line})" if line else ""

    def _line(self, error: BaseException, file: str) -> int | None:
        path = str(self._folder / file)
        if isinstance(error, SyntaxError) and error.filename == path:
            return error.lineno
        frames = traceback.extract_tb(error.__traceback__)
        return next((frame.lineno for frame in reversed(frames) if frame.filename == path), None)


def _surroundings() -> object:
    folder = Path().stat()
    return folder.st_dev, folder.st_ino, dict(os.environb)


def _named(error: BaseException) -> str:
    text = str(error)[:_LONGEST_MESSAGE].strip()
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _exit_as_python_would(cause: BaseException) -> NoReturn:
    if isinstance(cause, SystemExit) and isinstance(cause.code, int | None):
        os._exit(cause.code or 0)
    traceback.print_exception(cause)
    os._exit(1)


def main(channel: int, tether: int) -> None:
    # Only this process may hold the tether: see `Forked` on the worker's side.
    held = os.fdopen(tether, "wb", buffering=0)
    os.register_at_fork(after_in_child=held.close)
    Host(Channel(channel), f"/proc/{os.getpid()}/fd/{tether}").serve()
