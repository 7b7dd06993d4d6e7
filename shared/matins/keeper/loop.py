"""Claims the duties that are due, and runs each in a thread of its own so that none can stall."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

import structlog

from matins.errors import MatinsError
from matins.fleet import Fleet
from matins.keeper import absence, recovery, triggers, upkeep
from matins.notify.courier import CallSkill, Courier
from matins.store.upkeep import heartbeats
from matins.store.upkeep.duties import claim_due
from matins.store.upkeep.heartbeats import Process

log = structlog.get_logger()

_TICK_SECONDS = 0.5
_LONGEST_DUTY_SECONDS = 900
_EVERY_TICK = timedelta(seconds=_TICK_SECONDS * 0.8)
_EVERY_SECOND = timedelta(seconds=0.9)


@dataclass(frozen=True)
class Duty:
    """Must be safe to run twice at once: a claim only saves the fleet from repeating work."""

    run: Callable[[Fleet], object]
    every: timedelta
    # During an outage nobody can renew or report, so let live processes catch up first.
    judges_absence: bool = False


class Keeper:
    def __init__(self, fleet: Fleet, process: Process, call_skill: CallSkill | None = None) -> None:
        """Raises MatinsError if matins.yaml is broken."""
        fleet.config()
        fleet.pulse.show()
        self._fleet = fleet
        self._process = process
        # A beat may have none, and must not prune or give up on a channel by the defaults.
        self._has_workspace = process.role == "worker"
        self._courier = Courier(fleet, call_skill, has_workspace=self._has_workspace)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._loop, name="keeper", daemon=True)
        self._threads = ThreadPoolExecutor(16, thread_name_prefix="duty")
        self._busy: dict[str, Future[None]] = {}
        self._reported_at = float("-inf")

    def _duties(self) -> dict[str, Duty]:
        config = self._fleet.config()
        duties = {
            "rescue": Duty(recovery.rescue_expired, _EVERY_TICK, judges_absence=True),
            "wake": Duty(recovery.wake_delayed, _EVERY_TICK),
            "republish": Duty(recovery.republish_lost, _EVERY_SECOND),
            "resume": Duty(recovery.resume_waiting, _EVERY_TICK),
            "deliver": Duty(lambda _: self._courier.dispatch(), _EVERY_TICK),
            "absence": Duty(absence.watch_for_absence, _EVERY_SECOND, judges_absence=True),
            "questions": Duty(recovery.follow_up_questions, _EVERY_TICK),
            "relay": Duty(triggers.admit_relays, _EVERY_TICK),
            "sources": Duty(triggers.watch_sources, _EVERY_SECOND, judges_absence=True),
            "register": Duty(upkeep.review_register, timedelta(seconds=5)),
        }
        if config.monitor:
            duties["monitor"] = Duty(upkeep.ping_monitor, config.monitor.every)
        if self._has_workspace:
            # A duty of its own, or a beat that kept winning the claim would starve it.
            duties["write_back"] = Duty(lambda _: self._courier.write_back(), _EVERY_TICK)
            duties["prune"] = Duty(upkeep.prune, min(config.retention / 2, timedelta(seconds=30)))
        return duties

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._threads.shutdown(wait=False)
        self._courier.stop()

    def _loop(self) -> None:
        failing = False
        while not self._stopping.is_set():
            try:
                with suppress(MatinsError):  # A full disk must not stop the duties.
                    self._fleet.pulse.show()
                self._report_alive()
                for name, duty in self._claim().items():
                    self._busy[name] = self._threads.submit(self._perform, name, duty)
                failing = False
            except Exception as error:
                if not failing:
                    log.warning("keeper cannot claim duties", error=str(error))
                failing = True
            self._stopping.wait(_TICK_SECONDS)
        with suppress(MatinsError):
            heartbeats.renew(self._fleet.db, self._process, timedelta())

    def _report_alive(self) -> None:
        lease = self._fleet.settings.lease_seconds
        if time.monotonic() - self._reported_at > lease / 3:
            heartbeats.renew(self._fleet.db, self._process, timedelta(seconds=lease))
            self._reported_at = time.monotonic()

    def _claim(self) -> dict[str, Duty]:
        lease = timedelta(seconds=self._fleet.settings.lease_seconds)
        lapse, catch_up = lease / 2, max(lease / 3, timedelta(seconds=0.9))
        idle = {
            name: duty
            for name, duty in self._duties().items()
            if name not in self._busy or self._busy[name].done()
        }
        asked_at = time.monotonic()
        claimed = claim_due(self._fleet.db, {name: d.every for name, d in idle.items()}, lapse)
        stalled = time.monotonic() - asked_at > lapse.total_seconds()
        return {
            name: idle[name]
            for name, steady in claimed.items()
            if not idle[name].judges_absence or (steady >= catch_up and not stalled)
        }

    def _perform(self, name: str, duty: Duty) -> None:
        try:
            with self._fleet.pulse.within(f"the duty {name}", _LONGEST_DUTY_SECONDS):
                duty.run(self._fleet)
        except MatinsError as error:
            log.warning("duty failed", duty=name, error=str(error))
        except Exception:
            log.exception("duty failed", duty=name)
