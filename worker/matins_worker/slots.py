"""One lane's share of a worker, and the order in which its runs get it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from matins.store.database import Sql
from matins.store.execution import lanes

# Enough that threads which look at the same moment each find a run.
_CANDIDATES = 8


class Slots:
    def __init__(self, lane: str, count: int) -> None:
        self.lane = lane
        self.count = count
        self._running = threading.Semaphore(count)
        self._admitted = threading.Semaphore(2 * count)
        self._last_jobs: dict[int, str] = {}  # By priority.

    @contextmanager
    def taken(self) -> Iterator[bool]:
        """False if as many wait as run. The broker holds a lane to its count until it reconnects:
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

    def candidates(self, sql: Sql) -> Iterator[str]:
        """The runs that are ready, best first. Jobs of one priority take turns."""
        tried: list[str] = []
        while found := lanes.next_in(sql, self.lane, self._last_jobs.copy(), tried, _CANDIDATES):
            for each in found:
                tried.append(each.id)
                self._last_jobs[each.priority] = each.job
                yield each.id
