"""One lane's share of a worker, and the order in which its runs get it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from matins.db.database import Database
from matins.db.execution import leases
from matins.db.execution.leases import Claimed

# A ready run's row is locked for a moment whenever, say, a repeated firing is counted on it.
_WAITS_FOR_A_ROW = (0.01, 0.1)


class Concurrency:
    def __init__(self, lane: str, limit: int) -> None:
        self.name = lane
        self.limit = limit
        self._running = threading.Semaphore(limit)
        self._admitted = threading.Semaphore(2 * limit)
        self._last_jobs: dict[int, str] = {}  # By priority.

    @contextmanager
    def taken(self) -> Iterator[bool]:
        """False if as many wait as run. The broker holds a lane to its limit until it reconnects:
        then it forgets the runs in flight, and sends their messages again.
        """
        if not self._admitted.acquire(blocking=False):
            yield False
            return
        try:
            with self._running:
                yield True
        finally:
            self._admitted.release()

    def claim_next(self, db: Database, worker: str, lease: timedelta) -> Claimed | None:
        """Jobs of one priority are served round robin."""
        for pause in (0, *_WAITS_FOR_A_ROW):
            if pause:
                if not leases.any_ready(db, self.name):
                    break
                time.sleep(pause)
            if run := leases.claim_next(db, self.name, self._last_jobs.copy(), worker, lease):
                self._last_jobs[run.priority] = run.job
                return run
        return None
