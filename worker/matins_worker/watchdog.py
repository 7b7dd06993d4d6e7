"""One thread that renews every lease and lock this process holds."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import redis
import structlog

from matins.fleet import Fleet
from matins.pulse import LOOP_SECONDS
from matins.runs.lock import RunLock
from matins.store.execution import leases
from matins.store.execution.runs import Run

log = structlog.get_logger()


class Watchdog:
    def __init__(self, fleet: Fleet) -> None:
        self._db, self._pulse = fleet.db, fleet.pulse
        self._lease = timedelta(seconds=fleet.settings.lease_seconds)
        self._held: dict[tuple[str, int], tuple[Run, RunLock]] = {}
        self._stopping = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._loop, name="watchdog", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    @contextmanager
    def renewing(self, run: Run, lock: RunLock) -> Iterator[None]:
        self._held[run.id, run.epoch] = (run, lock)
        try:
            # No thread can be killed, so only a restart frees the slot of one that never returns.
            seconds = (run.time_left + self._lease).total_seconds() + LOOP_SECONDS
            with self._pulse.within(f"the run {run.id}", seconds):
                yield
        finally:
            del self._held[run.id, run.epoch]

    def _loop(self) -> None:
        interval = pause = self._lease.total_seconds() / 3
        while not self._stopping.wait(pause):
            started = time.monotonic()
            self._pulse.expect("the watchdog", interval + LOOP_SECONDS)
            try:
                self._renew()
                pause = interval - (time.monotonic() - started)
            except Exception as error:
                log.warning("leases not renewed", error=str(error))
                # Be back before the keeper, which waits at least this long after an outage.
                pause = interval / 2

    def _renew(self) -> None:
        if not (held := self._held.copy()):
            return
        asked_at = time.monotonic()
        # Postgres first: a lock must never outlast its lease, or it would hold off the takeover.
        renewed = leases.renew(self._db, [run for run, _ in held.values()], self._lease)
        try:
            for claim, lasts in renewed.items():
                if (seconds := lasts.total_seconds() - (time.monotonic() - asked_at)) > 0.001:
                    held[claim][1].renew(seconds)
        except redis.RedisError as error:
            log.warning("locks not renewed", error=str(error))
