"""The worker's end of a fork server, and of each process that it forks."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from matins.credentials import credentials, environment_without
from matins.processes import Child, signal_on_close

_ANSWER_SECONDS = 60  # The first answer comes after its imports.
_DYING_SECONDS = 5


class ForkServer:
    """Started when first needed, and again if it dies. Its hosts outlive it."""

    def __init__(
        self, root: Path, preload: Sequence[str], variables: Mapping[str, str] | None = None
    ) -> None:
        self._root, self._preload, self._variables = root, preload, dict(variables or {})
        self._lock = threading.Lock()
        self._running: tuple[Child, socket.socket] | None = None
        self._withheld: frozenset[str] = frozenset()

    def fork(self, descriptors: Sequence[int]) -> int:
        """The new process's id, which is also its group's. Raises OSError."""
        with self._lock:
            # A process keeps the variables that it began with, and so does each of its forks.
            withheld = credentials()
            if self._running and not (self._running[0].alive and withheld <= self._withheld):
                self._stop()
            self._withheld |= withheld
            self._running = self._running or self._start()
            return int(self._ask(b"fork", descriptors) or 0)

    def exit_status(self, pid: int) -> int | None:
        """None if it has not ended yet. Raises OSError if that can no longer be known."""
        with self._lock:
            return self._ask(b"%d" % pid)

    def close(self) -> None:
        with self._lock:
            self._stop()

    def _ask(self, request: bytes, descriptors: Sequence[int] = ()) -> int | None:
        if not self._running:
            raise ChildProcessError("the fork server has ended")
        try:
            socket.send_fds(control := self._running[1], [request], descriptors)
            if not (text := control.recv(1024)):
                raise ChildProcessError("the fork server has ended")
        except OSError:
            self._stop()
            raise
        answer: int | str | None = json.loads(text)
        if isinstance(answer, str):
            raise ChildProcessError(answer)
        return answer

    def _start(self) -> tuple[Child, socket.socket]:
        control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        control.settimeout(_ANSWER_SECONDS)
        program = [sys.executable, "-Pu", "-m", f"{__package__}.hosted.fork_server"]
        with theirs:
            return Child(
                [*program, str(theirs.fileno()), *self._preload],
                pass_fds=[theirs.fileno()],
                stdout=subprocess.DEVNULL,
                cwd=self._root,
                env=environment_without(self._withheld) | self._variables,
                own_session=False,
            ), control

    def _stop(self) -> None:
        if self._running:
            (child, control), self._running = self._running, None
            control.close()
            child.kill()


class Forked:
    """A process whose whole group the kernel kills as soon as it, or this worker, has ended.

    So a host that dies at its deadline takes whatever it started along, even if we are frozen.
    """

    def __init__(self, server: ForkServer) -> None:
        """Raises OSError."""
        self._server = server
        self._status: int | None = None
        self._reaped = False
        with ExitStack() as ours, ExitStack() as theirs:

            def pipe(reader: ExitStack, writer: ExitStack) -> tuple[int, int]:
                ends = os.pipe()
                reader.callback(os.close, ends[0])
                writer.callback(os.close, ends[1])
                return ends

            self.channel, channel = socket.socketpair()
            ours.enter_context(self.channel)
            theirs.enter_context(channel)
            self._tether, tether = pipe(ours, theirs)
            self.output, output = pipe(ours, theirs)
            lifeline, _ = pipe(theirs, ours)
            self.pid = server.fork([channel.fileno(), tether, output, lifeline])
            for watched in (self._tether, lifeline):
                signal_on_close(watched, self.pid, signal.SIGKILL)
            self._descriptors = ours.pop_all()

    @property
    def alive(self) -> bool:
        return not (self._reaped or is_readable(self._tether))

    def kill(self) -> int | None:
        """Its exit status, where that can be known."""
        if self._reaped:
            return self._status
        if self.alive:  # Otherwise the kernel has done it, and the id may be another's by now.
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self._reaped = True
        self._descriptors.close()
        give_up_at = time.monotonic() + _DYING_SECONDS
        with suppress(OSError):
            while time.monotonic() < give_up_at:
                if (status := self._server.exit_status(self.pid)) is not None:
                    self._status = status
                    break
                time.sleep(0.002)
        return self._status


def is_readable(descriptor: int) -> bool:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return bool(poller.poll(0))
