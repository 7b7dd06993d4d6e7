"""Warm skill hosts: started on demand, lent only to their own tenant, and recycled."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakValueDictionary

from matins_worker.skills.host import Host, Tenant

# A host's imports cost far more than most calls, so a burst waits for hosts to come free.
_STARTING_AT_ONCE = 2
_LOOK_EVERY_SECONDS = 0.02
_STALLED_SECONDS = 2
_RECYCLE_AFTER_REQUESTS = 10_000
_SPARE_IDLE_SECONDS = 60


class _Idle(NamedTuple):
    host: Host
    tenant: Tenant
    since: float


class _Demand:
    """One tenant's, for as long as it has a host or waits for one."""

    def __init__(self, lock: threading.Lock) -> None:
        self.first_in_line = threading.Lock()
        self.changed = threading.Condition(lock)
        self.lent: set[Host] = set()
        self.starting = 0
        self.moved_at = time.monotonic()

    def lend(self, host: Host) -> Host:
        self.lent.add(host)
        self.moved_at = time.monotonic()
        return host

    def needs_another(self) -> bool:
        """Only if it is the skills that are slow. Where the hosts are waiting for a worker that is
        short of CPU, more of them would make that worse.
        """
        if self.starting + sum(host.is_loading for host in self.lent) >= _STARTING_AT_ONCE:
            return False
        working = sum(host.is_hard_at_work for host in self.lent)
        stalled = time.monotonic() - self.moved_at > _STALLED_SECONDS
        return stalled or 2 * working >= len(self.lent)


class HostPool:
    def __init__(self, start: Callable[[Tenant], Host], most_idle: int) -> None:
        self._start = start
        self._most_idle = most_idle
        self._lock = threading.Lock()
        self._idle: list[_Idle] = []  # The longest idle first.
        self._demands: WeakValueDictionary[Tenant, _Demand] = WeakValueDictionary()
        self._generation = 0

    @contextmanager
    def borrow(self, tenant: Tenant) -> Iterator[Host]:
        with self._lock:
            demand = self._demands.setdefault(tenant, _Demand(self._lock))
        host, generation = self._acquire(tenant, demand)
        try:
            yield host
        finally:
            self._give_back(host, generation, tenant, demand)

    def retire_all(self) -> None:
        """Idle hosts end now, and busy ones when their call returns."""
        with self._lock:
            self._generation += 1
            idle, self._idle = self._idle, []
        for each in idle:
            each.host.kill()

    def _acquire(self, tenant: Tenant, demand: _Demand) -> tuple[Host, int]:
        with demand.first_in_line, self._lock:
            while not (host := self._take_idle(tenant)) and not demand.needs_another():
                demand.changed.wait(_LOOK_EVERY_SECONDS)
            generation = self._generation
            if host and host.is_trusted:
                return demand.lend(host), generation
            demand.starting += 1
            demand.moved_at = time.monotonic()
        try:
            if host:
                host.kill()
            host = self._start(tenant)
            with self._lock:
                return demand.lend(host), generation
        finally:
            with self._lock:
                demand.starting -= 1

    def _take_idle(self, tenant: Tenant) -> Host | None:
        for index in reversed(range(len(self._idle))):
            if self._idle[index].tenant == tenant:
                return self._idle.pop(index).host
        return None

    def _give_back(self, host: Host, generation: int, tenant: Tenant, demand: _Demand) -> None:
        worth_keeping = host.is_trusted and host.requests < _RECYCLE_AFTER_REQUESTS
        with self._lock:
            demand.lent.remove(host)
            if worth_keeping and generation == self._generation:
                self._idle.append(_Idle(host, tenant, time.monotonic()))
                demand.changed.notify()
                retired = self._take_surplus()
            else:
                retired = [host]
        for each in retired:
            each.kill()

    def _take_surplus(self) -> list[Host]:
        """Those over the limit, and those that a tenant has not needed for a while but one."""
        newest = {each.tenant: each for each in self._idle}
        cutoff = time.monotonic() - _SPARE_IDLE_SECONDS
        before = self._idle
        wanted = [each for each in before if each.since > cutoff or newest[each.tenant] is each]
        self._idle = wanted[-self._most_idle :]
        kept = {each.host for each in self._idle}
        return [each.host for each in before if each.host not in kept]
