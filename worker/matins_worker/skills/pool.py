"""Warm skill hosts, grown on demand and recycled."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from matins.settings import Settings
from matins.workspace.lanes import Lane
from matins_worker.skills.host import Host

# Starting a host costs far more than most calls, so a burst waits for hosts to come free.
_STARTING_AT_ONCE = 2
_WORTH_WAITING_SECONDS = 0.1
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
        self._returned_at = 0.0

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
        with self._changed:
            # While hosts keep coming back, a new one would not be ready as soon.
            if time.monotonic() - self._returned_at < _WORTH_WAITING_SECONDS:
                self._changed.wait_for(lambda: self._idle, _WORTH_WAITING_SECONDS)
            while self._idle or self._starting >= _STARTING_AT_ONCE:
                if not self._idle:
                    self._changed.wait()
                elif (host := self._idle.pop()[0]).alive:
                    return host, self._generation
                else:
                    host.kill()
            self._starting += 1
            generation = self._generation
        try:
            return Host(self._settings, self._lane), generation
        finally:
            with self._changed:
                self._starting -= 1
                self._changed.notify_all()

    def _give_back(self, host: Host, generation: int) -> None:
        now = time.monotonic()
        retired = []
        with self._changed:
            while self._idle and now - self._idle[0][1] > _SPARE_IDLE_SECONDS:
                retired.append(self._idle.pop(0)[0])
            fresh = generation == self._generation and host.requests < _RECYCLE_AFTER_REQUESTS
            if fresh and host.alive:
                self._idle.append((host, now))
                self._returned_at = now
                self._changed.notify()
            else:
                retired.append(host)
        for each in retired:
            each.kill()
