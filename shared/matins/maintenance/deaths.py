"""Takes a worker's runs back without waiting for their leases, on good evidence that it has died.

Its connection to Redis has closed, while ours has stayed open. It has not come back, and it has
not told Postgres that it is alive, as a worker keeps doing while it is unsure of that connection.
A freeze or a partition closes nothing, and a restart of Redis closes ours too.
"""

import math
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

import redis
import structlog

from matins.app_context import AppContext
from matins.coordination.lock import Locks
from matins.coordination.presence import Presence
from matins.db.execution import leases
from matins.db.system import heartbeats
from matins.db.system.heartbeats import Process
from matins.errors import MatinsError, describe
from matins.maintenance.recovery import rescue

log = structlog.get_logger()

_PAUSE_SECONDS = 0.25
# Of looks in a row that find it gone. A stall here or in Postgres thus counts for one at most.
_LOOKS = 6
# After a failover, a witness may still be looking at the old Redis, which the worker has left.
_UNSURE_SECONDS = 3


@dataclass
class _Absence:
    since: datetime
    heartbeat: datetime | None
    looks: int = 0


class DeathWatch:
    def __init__(self, app: AppContext, process: Process, worker: str | None) -> None:
        """`worker` is the name on this process's claims, if it is one."""
        self._app = app
        self._process = process
        self._worker = worker
        self._presence = Presence(app.settings)
        self._seen: set[str] = set()
        self._absent: dict[str, _Absence] = {}
        # Of this process's own connection: when it last saw it, and when it last made it anew.
        self._present_at = self._announced_at = -math.inf

    def watch(self, stopping: threading.Event) -> None:
        if self._worker:  # Not in this thread, which Redis or DNS can hold up.
            threading.Thread(target=self._reassure, args=[stopping], daemon=True).start()
        while not stopping.is_set():
            try:
                self._look()
            except Exception as error:
                self._seen, self._absent = set(), {}
                if not isinstance(error, redis.RedisError | MatinsError):
                    log.warning("workers not watched", error=describe(error))
            stopping.wait(_PAUSE_SECONDS)
        self._presence.close()

    def _look(self) -> None:
        asked_at, present = time.monotonic(), self._presence.workers()
        if self._worker in present:
            self._present_at = asked_at
        elif self._worker:
            self._presence.announce(self._worker)
            self._announced_at = time.monotonic()
        for worker in self._seen - present - {self._worker}:
            self._absent[worker] = _Absence(self._app.db.now(), None)
        self._seen = present
        self._absent = {name: it for name, it in self._absent.items() if name not in present}
        for worker, absence in [*self._absent.items()]:
            self._weigh(worker, absence)

    def _reassure(self, stopping: threading.Event) -> None:
        lease = timedelta(seconds=self._app.settings.lease_seconds)
        while not stopping.wait(_PAUSE_SECONDS):
            now = time.monotonic()
            is_seen = now - self._present_at < 2 * _PAUSE_SECONDS
            if not is_seen or now - self._announced_at < _UNSURE_SECONDS:
                with suppress(MatinsError):
                    heartbeats.renew(self._app.db, self._process, lease)

    def _weigh(self, worker: str, absence: _Absence) -> None:
        heartbeat = heartbeats.last_of(self._app.db, worker)
        if absence.looks and heartbeat != absence.heartbeat:
            del self._absent[worker]
            return
        absence.heartbeat, absence.looks = heartbeat, absence.looks + 1
        if absence.looks > _LOOKS:
            del self._absent[worker]
            self._take_back(worker, absence.since)

    def _take_back(self, worker: str, since: datetime) -> None:
        # Our own connection may still lead to a Redis that is no longer the primary.
        with closing(Presence(self._app.settings)) as afresh:
            if worker in afresh.workers():
                return
        locks = Locks(self._app.settings)
        # Until the commit nobody can take the runs, so these locks are still the dead worker's.
        with locks.client, self._app.db.transaction() as tx:
            held = leases.cut_short(tx, worker, since)
            locks.free([run.id for run in held])
        if held:
            log.warning("worker died", worker=worker, runs=len(held))
            rescue(self._app, held, fate="died")
