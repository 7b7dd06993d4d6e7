"""The worker's end of one skill host."""

import json
import math
import os
import secrets
import selectors
import signal
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Self

import structlog

from matins.credentials import credentials, declare, environment_without
from matins.db.database import Sql
from matins.db.execution.logs import MOST_LINES, Line
from matins.db.registry.jobs import Version, secret_variables
from matins.definitions.catalogue import BareSkill, SkillSpec
from matins.definitions.lanes import Lane
from matins.durations import format_duration
from matins.errors import DatabaseUnavailable, one_line
from matins.redaction import redact, redact_data
from matins.settings import Settings
from matins_worker.skills.forking import Forked, ForkServer, is_readable
from matins_worker.skills.protocol import MOST_LOG_BYTES, Call, Reply

log = structlog.get_logger()

_START_SECONDS = 60
_MOST_OUTPUT = 64 * 1024
_LAST_WORDS = 500
_LONGEST_REFUSAL = 10_000
_CHUNK = 1 << 16
_QUICK_SECONDS = 0.02
_NICER_BY = 10  # About a tenth of the CPU, beside an ordinary process that wants all of it.
_LEVELS = ("debug", "info", "warning", "error", "critical")
# A skill's log field of one of these names gets an underscore.
_RESERVED = ("self", "event", "level", "timestamp", "method_name", "run", "job", "trace_id")
# An agent's file makes its client as it is imported, and the openai package then demands a key.
_NO_KEY, _NO_MODEL = {"OPENAI_API_KEY": "none"}, "http://model.invalid/v1"

# Given the digests of some ids, for how many seconds to keep them, and a limit: those that are new.
Unhandled = Callable[[list[str], float, int | None], list[str]]


class HostError(Exception):
    """A host could not be made ready, so the skill was certainly not called."""


@dataclass(frozen=True)
class Tenant:
    """Whom a host works for. It serves no other, in all its life."""

    lane: str | None = None
    job: str | None = None
    withheld: frozenset[str] = frozenset()  # Of the worker's environment variables.
    server: str | None = None  # Each MCP server has hosts of its own.
    imports_agents: bool = False

    @classmethod
    def of(cls, sql: Sql, version: Version, lane: str | None = None) -> Self:
        tenant = cls(lane, version.name, imports_agents=bool(version.job.functions))
        if version.job.secrets is None:
            return tenant
        declare(secret_variables(sql))  # Another job may just have named one.
        return replace(tenant, withheld=credentials(besides=version.job.secrets))

    def environment(self) -> dict[str, str]:
        variables = environment_without(self.withheld)
        needs_a_key = self.imports_agents and not variables.get("OPENAI_API_KEY")
        return {"OPENAI_BASE_URL": _NO_MODEL} | variables | _NO_KEY if needs_a_key else variables


class Host:
    def __init__(self, server: ForkServer, settings: Settings, lane: Lane, tenant: Tenant) -> None:
        self.requests = 0
        self.is_loading = False
        self.function: SkillSpec | None = None  # The agent function that it is for.
        # Of the last request.
        self.logged: list[Line] = []
        self.last_words = ""
        self._tenant = tenant
        self._spoilt = False
        self._asked_at = math.inf
        self._loaded: dict[str, Reply] = {}
        # JSON may write one character as six.
        self._most_bytes = 6 * settings.max_result_bytes + 2 * MOST_LOG_BYTES
        self._most_bytes += 2 * settings.max_attachment_bytes
        self._unhandled: Unhandled | None = None
        self._on_call: Callable[[Call], None] | None = None
        self._sending = threading.Lock()
        try:
            self._process = Forked(server)
        except OSError as error:
            raise HostError(f"cannot start a skill host: {error}") from error
        self._channel = self._process.channel.fileno()
        if lane.background:
            _put_in_background(self._process.pid)
        started = self._request(
            "start",
            _START_SECONDS,
            environment=tenant.environment(),
            folder=str(settings.root / "skills"),
            memory=lane.skill_memory or settings.skill_memory,
            limits={
                "max_bytes": settings.max_result_bytes,
                "max_depth": settings.max_depth,
                "max_file_bytes": settings.max_attachment_bytes,
            },
        )
        if not started.succeeded:
            self.kill()
            raise HostError(f"cannot start a skill host: {started.message}")

    @property
    def is_trusted(self) -> bool:
        """Between requests: it is alive, it is as it was, and it has said nothing unasked."""
        return self._process.alive and not self._spoilt and not is_readable(self._channel)

    @property
    def is_hard_at_work(self) -> bool:
        """It has had a request for a while, and has not answered. Any thread may ask."""
        return time.monotonic() - self._asked_at > _QUICK_SECONDS and not is_readable(self._channel)

    def load(self, file: str, timeout: float, server: dict[str, Any] | None) -> Reply:
        """Import a file or connect to a server. This uses none of a call's timeout."""
        if file not in self._loaded:
            self.is_loading = True
            self._loaded[file] = self._request("load", timeout, file=file, server=server)
            self.is_loading = False
            if not self._loaded[file].succeeded:
                self.kill()  # Who knows what half an import left behind.
        return self._loaded[file]

    def prepare(
        self, skill: SkillSpec, arguments: dict[str, Any], timeout: float, earlier: Any = None
    ) -> Reply:
        """Before there is any intent: a write's `arguments` in full, its `key`, and whether it
        `repeats` a call with the `earlier` arguments.
        """
        fields = {"arguments": arguments, "earlier": earlier}
        return self._request("prepare", timeout, file=skill.file, name=skill.tool, **fields)

    def call(
        self,
        skill: SkillSpec,
        arguments: dict[str, Any],
        context: Mapping[str, str | None],
        timeout: float,
        *,
        since: float | None = None,
        reconcile: bool = False,
        unhandled: Unhandled = lambda digests, seconds, limit: digests[:limit],
    ) -> Reply:
        fields = {"arguments": arguments, "context": context, "reconcile": reconcile}
        fields["bare"] = isinstance(skill, BareSkill)
        self._unhandled = unhandled
        try:
            return self._request("call", timeout, since, file=skill.file, name=skill.tool, **fields)
        finally:
            self._unhandled = None

    def reserve_for(self, function: SkillSpec) -> None:
        """Open the endpoint for its model calls. Raises HostError."""
        self.function = function
        if not (opened := self._request("open_endpoint", _START_SECONDS)).succeeded:
            raise HostError(f"cannot open an endpoint for the function: {opened.message}")

    def run(
        self,
        context: dict[str, Any],
        timeout: float,
        on_call: Callable[[Call], None],
    ) -> Reply:
        """Run its agent function. Each of its calls waits until it is given an `answer`."""
        function, self._on_call = self.function, on_call
        assert function
        return self._request(
            "run", timeout, file=function.file, name=function.tool, context=context
        )

    def answer(self, call: Call, answer: dict[str, Any]) -> None:
        """From any thread. If the host has ended, `run` says so."""
        line = json.dumps({"number": call.number, **answer}).encode() + b"\n"
        with self._sending, suppress(OSError):
            self._process.channel.sendall(line)

    def interrupt(self) -> None:
        """From any thread: `run` then kills the host, and returns."""
        with suppress(OSError):
            self._process.channel.shutdown(socket.SHUT_RDWR)

    def kill(self) -> int | None:
        return self._process.kill()

    def _request(self, op: str, timeout: float, since: float | None = None, **fields: Any) -> Reply:
        """Returns within `timeout` of `since`, whatever the skill does."""
        self.requests += 1
        self.logged = []
        id, deadline = secrets.token_hex(8), (since or time.monotonic()) + timeout
        message = json.dumps({"op": op, "id": id, "deadline": deadline, **fields})
        printed = _Printed()
        try:
            self._process.channel.settimeout(timeout)
            self._process.channel.sendall(message.encode() + b"\n")
            self._asked_at = time.monotonic()
            return self._await_reply(id, deadline, printed) or self._lost(timeout, deadline)
        except OSError:
            return self._lost(timeout, deadline)
        except DatabaseUnavailable:  # While answering the host, which is not to blame.
            self.kill()
            raise
        except Exception as error:
            log.warning("skill host dropped", error=repr(error)[:200])
            self.kill()
            return Reply("error", message="It sent something that is no reply to this call.")
        except BaseException:
            self.kill()
            raise
        finally:
            self._asked_at = math.inf
            self._note_output(printed)

    def _await_reply(self, id: str, deadline: float, printed: "_Printed") -> Reply | None:
        """None if it has ended, or is late. Raises any other exception if it breaks the rules."""
        output, received, room = self._process.output, bytearray(), self._most_bytes
        with selectors.PollSelector() as selector:
            selector.register(output, selectors.EVENT_READ)
            selector.register(self._channel, selectors.EVENT_READ)
            while True:
                # Read before giving up: after a freeze, the reply may be waiting.
                late = time.monotonic() > deadline
                ready = [key.fd for key, _ in selector.select(deadline - time.monotonic())]
                if output in ready and not printed.add(os.read(output, _CHUNK)):
                    selector.unregister(output)
                if self._channel in ready:
                    asked_at, self._asked_at = self._asked_at, math.inf
                    if not (chunk := self._process.channel.recv(_CHUNK)):
                        return None
                    received += chunk
                    if (room := room - len(chunk)) < 0:
                        raise ValueError("it has sent more than any reply needs")
                    if b"\n" in chunk and (reply := self._consume(id, received)):
                        return reply
                    if self._on_call:  # The run limits how many calls there are.
                        room = self._most_bytes - len(received)
                    self._asked_at = asked_at
                if late:
                    return None

    def _consume(self, id: str, received: bytearray) -> Reply | None:
        *lines, rest = received.split(b"\n")
        received[:] = rest
        reply = None
        for message in map(json.loads, lines):
            if reply or message["id"] != id:
                raise ValueError("it has answered a request that is not open")
            if "log" in message:
                self._log(*message["log"])
            elif "call" in message and self._on_call:
                self._on_call(Call(**message["call"]))
            elif "unhandled" in message and self._unhandled:
                answer = json.dumps(self._unhandled(*message["unhandled"]))
                self._process.channel.sendall(answer.encode() + b"\n")
            else:
                reply = _masked(Reply(**message["reply"]), self._tenant)
                if reply.traceback:
                    self.logged.append(Line("error", redact(reply.traceback)))
                self._spoilt |= reply.spoilt or bool(rest)
        return reply

    def _log(self, level: str, event: str, fields: dict[str, Any]) -> None:
        if level not in _LEVELS:
            raise ValueError("it has logged at an unknown level")
        if len(self.logged) < MOST_LINES:
            self.logged.append(Line.of(level, redact(event), redact_data(fields)))
        fields = {f"{k}_" if k in _RESERVED else k: v for k, v in fields.items()}
        getattr(log, level)(event, **fields)

    def _note_output(self, printed: "_Printed") -> None:
        text = redact(printed.start.decode(errors="replace")).strip()
        self.last_words = redact(printed.end.decode(errors="replace")).strip()[-_LAST_WORDS:]
        if text:
            log.info("skill output", text=text[:_MOST_OUTPUT], cut=len(text) > _MOST_OUTPUT)
            self.logged.append(Line("output", text[:_MOST_OUTPUT]))

    def _lost(self, timeout: float, deadline: float) -> Reply:
        late, status = time.monotonic() >= deadline, self.kill()
        if late:
            cause = f"timed out after {format_duration(timedelta(seconds=timeout))}"
        elif status is None:
            cause = "ended its process"
        elif status < 0:
            cause = f"crashed its process ({signal.strsignal(-status)})"
        else:
            cause = f"ended its process (exit status {status})"
        return Reply("error", message=f"It {cause}.")


class _Printed:
    """Both ends of a host's output. More than is shown, so that no cut goes through a secret."""

    def __init__(self) -> None:
        self.start = self.end = b""

    def add(self, chunk: bytes) -> bool:
        self.start += chunk[: 2 * _MOST_OUTPUT - len(self.start)]
        self.end = (self.end + chunk)[-16 * _LAST_WORDS :]
        return bool(chunk)


def _masked(reply: Reply, tenant: Tenant) -> Reply:
    if reply.status == "error":
        message = one_line(reply.message) + reply.suffix
        if name := next((name for name in tenant.withheld if f"'{name}'" in message), None):
            message += f". {name} is withheld: add it to the job's `secrets`"
    else:
        message = redact(reply.message)[:_LONGEST_REFUSAL]
    return replace(reply, value=redact_data(reply.value), message=message)


def _put_in_background(pid: int) -> None:
    """Not the idle class: beside one busy process, a healthy write would then time out."""
    try:
        os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0))
        os.setpriority(os.PRIO_PROCESS, pid, os.getpriority(os.PRIO_PROCESS, 0) + _NICER_BY)
    except OSError as error:
        log.warning("skill host not put in the background", error=str(error))
