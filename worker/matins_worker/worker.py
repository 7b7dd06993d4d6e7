"""The life of a run on a worker: lock, claim, execute, release."""

import threading
import time
from datetime import timedelta

import structlog

from matins.errors import DatabaseUnavailable
from matins.fleet import Fleet
from matins.runs.lock import Locks, RunLock
from matins.runs.transitions import release
from matins.store.execution import leases
from matins.store.execution.runs import Ready
from matins.traffic import Traffic
from matins_worker import engine
from matins_worker.attempt import Attempt
from matins_worker.skills.library import Library
from matins_worker.watchdog import Watchdog

log = structlog.get_logger()


class Worker:
    """What the threads of one worker process share."""

    attempt_class = Attempt

    def __init__(self, fleet: Fleet, name: str) -> None:
        self.fleet = fleet
        self.name = name
        self.draining = threading.Event()
        self.library = Library(fleet.settings, lambda: fleet.config().mcp)
        self.watchdog = Watchdog(fleet)
        self._locks = Locks(fleet.settings)
        self.traffic = Traffic(self._locks.client, fleet.settings.redis_prefix)

    def perform(self, run_id: str) -> None:
        """Safe to call for any run at any time: a repeated or stale message does nothing."""
        lock = self._locks.on(run_id)
        if not lock.acquire():
            log.info("delivery dropped", run=run_id, why="another attempt holds the lock")
            return
        try:
            ready = self._claim_and_execute(run_id, lock)
        finally:
            lock.release()
        self.fleet.broker.publish(ready)

    def _claim_and_execute(self, run_id: str, lock: RunLock) -> list[Ready]:
        lease, claimed_at = timedelta(seconds=self.fleet.settings.lease_seconds), time.monotonic()
        try:
            run = leases.claim(self.fleet.db, run_id, self.name, lease)
        except DatabaseUnavailable as error:
            log.warning("delivery dropped", run=run_id, why=str(error))
            return []  # The keeper will send it again.
        if run is None:
            log.info("delivery dropped", run=run_id, why="the run is not waiting for a worker")
            return []

        names = {"run": run.root_id, "job": run.job, "trace_id": run.trace_id}
        names |= {"child": run.id} if run.parent_id else {}
        with structlog.contextvars.bound_contextvars(**names), self.watchdog.renewing(run, lock):
            log.info("run claimed", attempt=run.attempts, epoch=run.epoch)
            attempt = self.attempt_class(self, run, claimed_at)
            try:
                outcome = engine.execute(attempt)
                ready = attempt.durably(lambda _: release(self.fleet, run, outcome))
            except leases.LeaseLost:
                log.warning("lease lost")
                return []
            except DatabaseUnavailable as error:
                log.warning("run left to the keeper", error=str(error))
                return []
            log.info(
                "run released",
                state=outcome.state,
                verdict=outcome.verdict,
                reason=outcome.reason,
                headline=outcome.headline,
            )
            return ready

    def close(self) -> None:
        self.watchdog.stop()
        self.library.close()
        self._locks.client.close()
