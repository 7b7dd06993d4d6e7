"""One thread that renews every lease and lock this process holds."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import redis
import structlog

from matins.app_context import AppContext
from matins.coordination.lock import RunLock
from matins.db.database import Database
from matins.db.execution import leases
from matins.db.execution.runs import Run
from matins.liveness import LOOP_SECONDS

log = structlog.get_logger()

Key = tuple[str, int]  # A run and its epoch.

_SOON = 0.1


class Watchdog:
    def __init__(self, app: AppContext) -> None:
        self._interval = app.settings.lease_seconds / 3
        # Its own connection, and a deadline that leaves time for a new one within the lease.
        hasty = app.settings.replace(database_timeout_seconds=max(self._interval, 1))
        self._db, self._liveness = Database(hasty, connections=1), app.liveness
        self._lease = timedelta(seconds=app.settings.lease_seconds)
        self._held: dict[Key, tuple[Run, RunLock]] = {}
        self._stopping = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._loop, name="watchdog", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    @contextmanager
    def renewing(self, run: Run, lock: RunLock) -> Iterator[None]:
        self._held[run.id, run.epoch] = (run, lock)
        try:
            # No thread can be killed, so only a restart frees the place of one that never returns.
            seconds = (run.time_left + self._lease).total_seconds() + LOOP_SECONDS
            with self._liveness.within(f"the run {run.id}", seconds):
                yield
        finally:
            del self._held[run.id, run.epoch]

    def _loop(self) -> None:
        due_at = time.monotonic() + self._interval
        left: set[Key] = set()
        pause = self._interval
        while not self._stopping.wait(pause):
            started = time.monotonic()
            self._liveness.expect("the watchdog", self._interval + LOOP_SECONDS)
            if started >= due_at:
                due_at, left = started + self._interval, set(self._held.copy())
            try:
                left = self._renew(left)
                # A row that was locked is free in a moment. A claim that is over never is.
                soon = max(_SOON, (started - due_at + self._interval) / 4)
                again_at = min(started + soon, due_at) if left else due_at
            except Exception as error:
                log.warning("leases not renewed", error=str(error))
                # Be back before the rescuer, which waits at least this long after an outage.
                again_at = due_at = started + self._interval / 2
            pause = again_at - time.monotonic()
        self._db.close()

    def _renew(self, keys: set[Key]) -> set[Key]:
        """Returns those that it could not."""
        if not (held := {key: each for key, each in self._held.copy().items() if key in keys}):
            return set()
        asked_at = time.monotonic()
        # Postgres first: a lock must never outlast its lease, or it would hold off the takeover.
        renewed = leases.renew(self._db, [run for run, _ in held.values()], self._lease)
        try:
            for key, lasts in renewed.items():
                if (seconds := lasts.total_seconds() - (time.monotonic() - asked_at)) > 0.001:
                    held[key][1].renew(seconds)
        except redis.RedisError as error:
            log.warning("locks not renewed", error=str(error))
        return held.keys() - renewed.keys()
