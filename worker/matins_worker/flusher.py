"""Commits a result when its run is held up before its next commit, and shows what holds it.

A run may wait for a skill host, for Redis, or for a slower read beside this one.
"""

import contextvars
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from matins_worker.journal import LONGEST_DELAY, Journal

_THREADS = 8


class Flusher:
    def __init__(self) -> None:
        self._journals: dict[Journal, contextvars.Context] = {}
        self._stopping = threading.Event()
        # Several, so that one run whose row is locked holds up no other.
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="flush")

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
                # Its error is dropped: the run meets the same one at its next commit.
                with suppress(RuntimeError):  # The process is ending.
                    if journal.is_late:
                        self._threads.submit(log_context.copy().run, journal.try_flush)
                    if journal.activity.is_due():
                        self._threads.submit(journal.activity.show)
        self._threads.shutdown(wait=False)
