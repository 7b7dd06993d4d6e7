"""The life of a run on a worker: choose, lock, claim, execute, release."""

import threading
import time
from collections.abc import Callable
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
from matins_worker.slots import Slots
from matins_worker.watchdog import Watchdog

log = structlog.get_logger()


class Worker:
    """What the threads of one worker process share."""

    attempt_class = Attempt

    def __init__(self, fleet: Fleet, name: str, home_lane: str = "default") -> None:
        self.fleet = fleet
        self.name = name
        self.draining = threading.Event()
        self.library = Library(fleet.settings, fleet.config, home_lane)
        self.watchdog = Watchdog(fleet)
        self._locks = Locks(fleet.settings)
        self.traffic = Traffic(self._locks.client, fleet.settings.redis_prefix)

    def serve(self, slots: Slots, on_claim: Callable[[str], object]) -> str | None:
        """Answer one of a lane's messages with whichever of its runs is next, and say which.

        A broker knows no priorities and no fairness, so a message only means that one more run is
        ready. If it comes to nothing here, the keeper sends another.
        """
        why = "the lane is full"
        with slots.taken() as taken:
            try:
                for run_id in slots.candidates(self.fleet.db) if taken else ():
                    if self.draining.is_set():
                        break
                    if self.perform(run_id, on_claim):
                        return run_id
                why = "no run is waiting for this worker" if taken else why
            except DatabaseUnavailable as error:
                why = str(error)
        log.info("delivery dropped", lane=slots.lane, why=why)
        return None

    def perform(self, run_id: str, on_claim: Callable[[str], object] = str) -> bool:
        """Safe to call for any run at any time. False if it was not there to be claimed."""
        lock = self._locks.on(run_id)
        if not lock.acquire():
            return False
        try:
            lease = timedelta(seconds=self.fleet.settings.lease_seconds)
            claimed_at = time.monotonic()
            if (run := leases.claim(self.fleet.db, run_id, self.name, lease)) is None:
                return False
            on_claim(run.id)
            ready = self._execute(self.attempt_class(self, run, claimed_at), lock)
        finally:
            lock.release()
        self.fleet.broker.publish(ready)
        return True

    def _execute(self, attempt: Attempt, lock: RunLock) -> list[Ready]:
        run = attempt.run
        names = {"run": run.root_id, "job": run.job, "trace_id": run.trace_id}
        names |= {"child": run.id} if run.parent_id else {}
        with structlog.contextvars.bound_contextvars(**names), self.watchdog.renewing(run, lock):
            log.info("run claimed", attempt=run.attempts, epoch=run.epoch)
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
