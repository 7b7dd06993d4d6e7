"""Child processes that cannot outlive their parent."""

import contextlib
import fcntl
import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def signal_on_close(read_end: int, group: int, number: int) -> None:
    """Have Linux signal a process group as soon as a pipe's write end is closed."""
    fcntl.fcntl(read_end, fcntl.F_SETOWN, -group)
    fcntl.fcntl(read_end, fcntl.F_SETSIG, number)
    fcntl.fcntl(read_end, fcntl.F_SETFL, os.O_ASYNC)


def kill_first_when_short_of_memory() -> None:
    """Have Linux pick this process, and its children, before the worker."""
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


class Child:
    """A process in a group of its own, which the kernel signals when this process ends.

    The child inherits the read end of a pipe that only we can write to. When we die, even by
    SIGKILL, the pipe closes and Linux sends `orphan_signal` to the whole group. Unlike
    PR_SET_PDEATHSIG, that reaches grandchildren, and does not depend on the starting thread.
    """

    def __init__(
        self,
        command: Sequence[str | os.PathLike[str]],
        *,
        orphan_signal: int = signal.SIGKILL,
        pass_fds: Sequence[int] = (),
        own_session: bool = True,
        **options: Any,
    ) -> None:
        """Linux may give each session an equal share of the CPU, whatever its processes' class."""
        watched, held = os.pipe()
        self._lifeline = os.fdopen(held, "wb")
        try:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                start_new_session=own_session,
                process_group=None if own_session else 0,
                pass_fds=(watched, *pass_fds),
                **options,
            )
            signal_on_close(watched, self.pid, orphan_signal)
        finally:
            os.close(watched)

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def stop(self, how: int = signal.SIGTERM, patience: float = 10) -> int:
        """Ask the process to end, then kill what is left of its group."""
        self.process.send_signal(how)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        return self.kill()

    def kill(self) -> int:
        """Kill the whole group, and return the process's exit status."""
        if not self._lifeline.closed:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self._lifeline.close()
        return self.process.wait()
