"""Warm skill hosts, grown on demand and recycled."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from matins.definitions.lanes import Lane
from matins.settings import Settings
from matins_worker.skills.host import Host

# Starting a host costs far more than most calls, so a burst waits for hosts to come free.
_STARTING_AT_ONCE = 2
_LOOK_EVERY_SECONDS = 0.02
_STALLED_SECONDS = 2
_RECYCLE_AFTER_REQUESTS = 10_000
_SPARE_IDLE_SECONDS = 60


class HostPool:
    def __init__(self, settings: Settings, lane: Lane) -> None:
        self._settings = settings
        self._lane = lane
        self._changed = threading.Condition()
        self._idle: list[tuple[Host, float]] = []
        self._starting = 0
        self._generation = 0
        self._lent: set[Host] = set()
        self._moved_at = 0.0
        self._first_in_line = threading.Lock()

    @contextmanager
    def borrow(self) -> Iterator[Host]:
        host, generation = self._acquire()
        try:
            yield host
        finally:
            self._give_back(host, generation)

    def retire_all(self) -> None:
        """Idle hosts end now, and busy ones when their call returns."""
        with self._changed:
            self._generation += 1
            idle, self._idle = self._idle, []
        for host, _ in idle:
            host.kill()

    def _acquire(self) -> tuple[Host, int]:
        with self._first_in_line, self._changed:
            while self._idle or not self._needs_another():
                if not self._idle:
                    self._changed.wait(_LOOK_EVERY_SECONDS)
                elif (host := self._idle.pop()[0]).alive:
                    return self._lend(host), self._generation
                else:
                    host.kill()
            self._starting += 1
            self._moved_at, generation = time.monotonic(), self._generation
        try:
            return self._lend(Host(self._settings, self._lane)), generation
        finally:
            with self._changed:
                self._starting -= 1

    def _lend(self, host: Host) -> Host:
        with self._changed:
            self._lent.add(host)
            self._moved_at = time.monotonic()
        return host

    def _needs_another(self) -> bool:
        """Only if it is the skills that are slow. Where the hosts are waiting for a worker that is
        short of CPU, more of them would make that worse.
        """
        if self._starting >= _STARTING_AT_ONCE:
            return False
        working = sum(host.is_hard_at_work for host in self._lent)
        stalled = time.monotonic() - self._moved_at > _STALLED_SECONDS
        return stalled or 2 * working >= len(self._lent)

    def _give_back(self, host: Host, generation: int) -> None:
        now = time.monotonic()
        retired = []
        with self._changed:
            self._lent.remove(host)
            while self._idle and now - self._idle[0][1] > _SPARE_IDLE_SECONDS:
                retired.append(self._idle.pop(0)[0])
            fresh = generation == self._generation and host.requests < _RECYCLE_AFTER_REQUESTS
            if fresh and host.alive:
                self._idle.append((host, now))
                self._changed.notify()
            else:
                retired.append(host)
        for each in retired:
            each.kill()
