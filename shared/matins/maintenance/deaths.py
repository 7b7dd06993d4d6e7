"""Takes a worker's runs back without waiting for their leases, on good evidence that it has died.

Its connection to Redis has closed, while ours has stayed open. It has not come back, and it has
not told Postgres that it is alive, as a worker does at once when it loses that connection. A freeze
or a partition closes nothing, and a restart of Redis closes ours too.
"""

import threading
from contextlib import suppress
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
from matins.maintenance.recovery import rescue_expired

log = structlog.get_logger()

_PAUSE_SECONDS = 0.25
# Of looks in a row that find it gone. A stall here or in Postgres thus counts for one at most.
_LOOKS = 6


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

    def watch(self, stopping: threading.Event) -> None:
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
        present: set[str] = set()
        try:
            present = self._presence.workers()
            if self._worker and self._worker not in present:
                self._presence.announce(self._worker)
        finally:
            if self._worker and self._worker not in present:
                self._say_alive()
        for worker in self._seen - present - {self._worker}:
            self._absent[worker] = _Absence(self._app.db.now(), None)
        self._seen = present
        self._absent = {name: it for name, it in self._absent.items() if name not in present}
        for worker, absence in [*self._absent.items()]:
            self._weigh(worker, absence)

    def _say_alive(self) -> None:
        with suppress(MatinsError):
            lease = timedelta(seconds=self._app.settings.lease_seconds)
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
        locks = Locks(self._app.settings)
        # Until the commit nobody can take the runs, so these locks are still the dead worker's.
        with locks.client, self._app.db.transaction() as tx:
            locks.free(held := leases.cut_short(tx, worker, since))
        if held:
            log.warning("worker died", worker=worker, runs=len(held))
            rescue_expired(self._app)
