"""The worker's end of one skill host."""

import json
import math
import os
import select
import selectors
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from datetime import timedelta
from typing import Any

import structlog

from matins.db.execution.logs import MOST_LINES, Line
from matins.definitions.catalogue import SkillSpec
from matins.definitions.lanes import Lane
from matins.durations import format_duration
from matins.processes import Child, signal_on_close
from matins.redaction import redact, redact_data
from matins.settings import Settings
from matins_worker.skills.protocol import Reply

log = structlog.get_logger()

_START_SECONDS = 60
_MOST_OUTPUT = 64 * 1024
_CHUNK = 1 << 16
_QUICK_SECONDS = 0.02
_NICER_BY = 10  # About a tenth of the CPU, beside an ordinary process that wants all of it.
# A skill's log field of one of these names gets an underscore.
_RESERVED = ("self", "event", "level", "timestamp", "method_name", "run", "job", "trace_id")


class HostError(Exception):
    """A host could not be made ready, so the skill was certainly not called."""


class Host:
    def __init__(self, settings: Settings, lane: Lane) -> None:
        self.requests = 0
        self.logged: list[Line] = []  # During the last request.
        self._asked_at = math.inf
        self._loaded: dict[str, Reply] = {}
        self._socket, theirs = socket.socketpair()
        # The host holds the write end. When it dies at a deadline, the kernel kills whatever it
        # started, even if this worker is frozen.
        watched, held = os.pipe()
        self._tether = os.fdopen(watched, "rb")
        options = {
            "tether": held,
            "channel": theirs.fileno(),
            "folder": str(settings.root / "skills"),
            "memory": lane.skill_memory or settings.skill_memory,
            "limits": {"max_bytes": settings.max_result_bytes, "max_depth": settings.max_depth},
        }
        try:
            with theirs, os.fdopen(held, "wb"):
                self._child = Child(
                    [
                        sys.executable,
                        "-Pu",
                        "-m",
                        f"{__package__}.hosted.main",
                        json.dumps(options),
                    ],
                    pass_fds=[theirs.fileno(), held],
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    cwd=settings.root,
                    own_session=False,
                )
        except OSError as error:
            self._socket.close()
            self._tether.close()
            raise HostError(f"cannot start a skill host: {error}") from error
        signal_on_close(watched, self._child.pid, signal.SIGKILL)
        if lane.background:
            _put_in_background(self._child.pid)
        assert self._child.process.stdout
        self._output = self._child.process.stdout
        hello = self._await_reply(_START_SECONDS, time.monotonic() + _START_SECONDS)
        if not hello.succeeded:
            raise HostError(f"cannot start a skill host: {hello.message}")

    @property
    def alive(self) -> bool:
        return self._child.alive

    @property
    def is_hard_at_work(self) -> bool:
        """It has had a request for a while, and has not answered. Any thread may ask."""
        if time.monotonic() - self._asked_at < _QUICK_SECONDS:
            return False
        poller = select.poll()
        with suppress(ValueError):  # It has just been killed.
            poller.register(self._socket, select.POLLIN)
        return not poller.poll(0)

    def load(self, file: str, timeout: float, server: dict[str, Any] | None) -> Reply:
        """Import a file or connect to a server. This uses none of a call's timeout."""
        if file not in self._loaded:
            reply = self._loaded[file] = self._request("load", timeout, file=file, server=server)
            if not reply.succeeded:
                self.kill()  # Who knows what half an import left behind.
        return self._loaded[file]

    def prepare(self, skill: SkillSpec, arguments: dict[str, Any], timeout: float) -> Reply:
        """Check a write's arguments, and work out its key, before there is any intent."""
        return self._request(
            "prepare", timeout, file=skill.file, name=skill.tool, arguments=arguments
        )

    def call(
        self,
        skill: SkillSpec,
        arguments: dict[str, Any],
        context: dict[str, str],
        timeout: float,
        *,
        since: float | None = None,
        reconcile: bool = False,
    ) -> Reply:
        fields = {"arguments": arguments, "context": context, "reconcile": reconcile}
        return self._request("call", timeout, since, file=skill.file, name=skill.tool, **fields)

    def _request(self, op: str, timeout: float, since: float | None = None, **fields: Any) -> Reply:
        """Returns within `timeout` of `since`, whatever the skill does."""
        self.requests += 1
        self.logged = []
        deadline = (since or time.monotonic()) + timeout
        try:
            self._socket.settimeout(timeout)
            message = json.dumps({"op": op, "deadline": deadline, **fields})
            self._socket.sendall(message.encode() + b"\n")
        except OSError:
            return self._lost(timeout, deadline)
        self._asked_at = time.monotonic()
        return self._await_reply(timeout, deadline)

    def kill(self) -> int:
        status = self._child.kill()
        self._socket.close()
        self._output.close()
        self._tether.close()
        return status

    def _await_reply(self, timeout: float, deadline: float) -> Reply:
        printed, received = bytearray(), bytearray()
        with selectors.PollSelector() as selector:
            selector.register(self._output, selectors.EVENT_READ)
            selector.register(self._socket, selectors.EVENT_READ)
            try:
                while True:
                    # Read before giving up: after a freeze, the reply may be waiting.
                    late = time.monotonic() > deadline
                    ready = [key.fileobj for key, _ in selector.select(deadline - time.monotonic())]
                    if self._output in ready:
                        if not (chunk := os.read(self._output.fileno(), _CHUNK)):
                            selector.unregister(self._output)
                        printed += chunk[: max(0, _MOST_OUTPUT - len(printed))]
                    if self._socket in ready:
                        asked_at, self._asked_at = self._asked_at, math.inf
                        if not (chunk := self._socket.recv(_CHUNK)):
                            break
                        received += chunk
                        if b"\n" in chunk and (reply := self._consume(received)):
                            return reply
                        self._asked_at = asked_at
                    if late:
                        break
            except ConnectionResetError:
                pass  # It died with the request unread.
            except Exception:
                # Whatever went wrong, this host must go: its reply would answer the next request.
                log.exception("skill host dropped")
            finally:
                if text := printed.decode(errors="replace").strip():
                    log.info("skill output", text=text, cut=len(printed) >= _MOST_OUTPUT)
                    self.logged.append(Line("output", redact(text)))
        return self._lost(timeout, deadline)

    def _consume(self, received: bytearray) -> Reply | None:
        *lines, rest = received.split(b"\n")
        received[:] = rest
        reply = None
        for message in map(json.loads, lines):
            if "log" in message:
                level, event, fields = message["log"]
                if len(self.logged) < MOST_LINES:
                    self.logged.append(Line.of(level, redact(event), redact_data(fields)))
                fields = {f"{k}_" if k in _RESERVED else k: v for k, v in fields.items()}
                getattr(log, level)(event, **fields)
            else:
                reply = Reply(**message["reply"])
        return reply and Reply(
            reply.status, redact_data(reply.value), redact(reply.message), reply.forget
        )

    def _lost(self, timeout: float, deadline: float) -> Reply:
        status = self.kill()
        if time.monotonic() >= deadline:
            cause = f"timed out after {format_duration(timedelta(seconds=timeout))}"
        elif status < 0:
            cause = f"crashed its process ({signal.strsignal(-status)})"
        else:
            cause = f"ended its process (exit status {status})"
        return Reply("error", message=f"It {cause}.")


def _put_in_background(pid: int) -> None:
    """Not the idle class: beside one busy process, a healthy write would then time out."""
    try:
        os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0))
        os.setpriority(os.PRIO_PROCESS, pid, os.getpriority(os.PRIO_PROCESS, 0) + _NICER_BY)
    except OSError as error:
        log.warning("skill host not put in the background", error=str(error))
