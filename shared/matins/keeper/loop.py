"""Claims the duties that are due, and runs each in a thread of its own so that none can stall."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta

import structlog

from matins.errors import MatinsError
from matins.fleet import Fleet
from matins.keeper import recovery
from matins.store.upkeep import duties

log = structlog.get_logger()

_TICK_SECONDS = 0.5
_EVERY_TICK = timedelta(seconds=_TICK_SECONDS * 0.8)


@dataclass(frozen=True)
class Duty:
    """Must be safe to run twice at once: a claim only saves the fleet from repeating work."""

    run: Callable[[Fleet], None]
    every: timedelta
    # During an outage nobody can renew or report, so let live processes catch up first.
    judges_absence: bool = False


DUTIES = {
    "rescue": Duty(recovery.rescue_expired, _EVERY_TICK, judges_absence=True),
    "wake": Duty(recovery.wake_delayed, _EVERY_TICK),
    "republish": Duty(recovery.republish_lost, timedelta(seconds=1)),
    "resume": Duty(recovery.resume_settled, timedelta(seconds=1)),
}


class Keeper:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._loop, name="keeper", daemon=True)
        self._threads = ThreadPoolExecutor(len(DUTIES), thread_name_prefix="duty")
        self._busy: dict[str, Future[None]] = {}

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._threads.shutdown(wait=False)

    def _loop(self) -> None:
        failing = False
        while not self._stopping.is_set():
            try:
                for name in self._claim():
                    self._busy[name] = self._threads.submit(self._perform, name)
                failing = False
            except Exception as error:
                if not failing:
                    log.warning("keeper cannot claim duties", error=str(error))
                failing = True
            self._stopping.wait(_TICK_SECONDS)

    def _claim(self) -> list[str]:
        lease = timedelta(seconds=self._fleet.settings.lease_seconds)
        lapse, catch_up = lease / 2, max(lease / 3, timedelta(seconds=0.9))
        idle = {
            name: duty.every
            for name, duty in DUTIES.items()
            if name not in self._busy or self._busy[name].done()
        }
        asked_at = time.monotonic()
        claimed = duties.claim_due(self._fleet.db, idle, lapse)
        stalled = time.monotonic() - asked_at > lapse.total_seconds()
        return [
            name
            for name, steady in claimed.items()
            if not DUTIES[name].judges_absence or (steady >= catch_up and not stalled)
        ]

    def _perform(self, name: str) -> None:
        try:
            DUTIES[name].run(self._fleet)
        except MatinsError as error:
            log.warning("duty failed", duty=name, error=str(error))
        except Exception:
            log.exception("duty failed", duty=name)
