"""One thread that commits a result when its run is held up before its next commit.

A run may wait for a skill host, for Redis, or for a slower read beside this one.
"""

import contextvars
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from matins.db.execution.leases import LeaseLost
from matins_worker.journal import LONGEST_DELAY, Journal


class Flusher:
    def __init__(self) -> None:
        self._journals: dict[Journal, contextvars.Context] = {}
        self._stopping = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._loop, name="flusher", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    @contextmanager
    def watching(self, journal: Journal) -> Iterator[None]:
        self._journals[journal] = contextvars.copy_context()
        try:
            yield
        finally:
            del self._journals[journal]

    def _loop(self) -> None:
        while not self._stopping.wait(LONGEST_DELAY / 2):
            for journal, log_context in self._journals.copy().items():
                # The run's own thread meets the same trouble at its next commit, and reports it.
                with suppress(Exception, LeaseLost):
                    log_context.run(journal.flush_if_late)
