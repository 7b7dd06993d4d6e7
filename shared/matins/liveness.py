"""A file that stays fresh while every loop of a process goes round, for a probe to look at.

An outage of Postgres or Redis leaves it fresh: a restart would not fix that.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import structlog

from matins.errors import MatinsError

log = structlog.get_logger()

# Longer than any loop waits for a server that does not answer.
LOOP_SECONDS = 150


class Liveness:
    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._due: dict[str, float] = {}
        self._reported: list[str] = []
        self.ready = True  # Until it is, the file is not made, and so a rollout goes no further.

    def expect(self, name: str, seconds: float = LOOP_SECONDS) -> None:
        """The process counts as stuck unless this is said again, or forgotten, in time."""
        self._due[name] = time.monotonic() + seconds

    def forget(self, name: str) -> None:
        self._due.pop(name, None)

    @contextmanager
    def within(self, name: str, seconds: float = LOOP_SECONDS) -> Iterator[None]:
        self.expect(name, seconds)
        try:
            yield
        finally:
            self.forget(name)

    def show(self) -> None:
        now = time.monotonic()
        stuck = [name for name, due in self._due.copy().items() if due < now]
        if stuck and stuck != self._reported:
            log.error("process stuck", waiting_for=stuck)
        self._reported = stuck
        if self._file and not stuck:
            try:
                if self.ready:
                    self._file.touch()
                else:
                    TemporaryFile(dir=self._file.parent).close()
            except OSError as error:
                raise MatinsError(f"cannot write MATINS_PULSE_FILE: {error}") from None
