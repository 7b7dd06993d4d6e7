"""Claims the tasks that are due, and runs each in a thread of its own so that none can stall."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import structlog

from matins.app_context import AppContext
from matins.db.system import heartbeats
from matins.db.system.heartbeats import Process
from matins.db.system.maintenance import claim_due
from matins.errors import MatinsError
from matins.maintenance import absence, housekeeping, outages, recovery, timers, triggers
from matins.maintenance.deaths import DeathWatch
from matins.maintenance.outbox_dispatcher import CallSkill, OutboxDispatcher

log = structlog.get_logger()

_TICK_SECONDS = 0.5
_LONGEST_TASK_SECONDS = 900
_EVERY_TICK = timedelta(seconds=_TICK_SECONDS * 0.8)
_EVERY_SECOND = timedelta(seconds=0.9)


@dataclass(frozen=True)
class MaintenanceTask:
    """Must be safe to run twice at once: a claim only saves the fleet from repeating work."""

    run: Callable[[AppContext], object]
    every: timedelta
    # During an outage nobody can renew or report, so let live processes catch up first.
    judges_absence: bool = False


class Maintenance:
    def __init__(
        self,
        app: AppContext,
        process: Process,
        call_skill: CallSkill | None = None,
        worker: str | None = None,
    ) -> None:
        """`worker` is the name on this process's claims. Raises MatinsError if matins.yaml is
        broken.
        """
        app.config()
        app.liveness.show()
        self._app = app
        self._process = process
        # A beat may have none, and must not prune or give up on a channel by the defaults.
        self._has_workspace = process.role == "worker"
        self._dispatcher = OutboxDispatcher(app, call_skill, has_workspace=self._has_workspace)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._loop, name="maintenance", daemon=True)
        self._death_watch = DeathWatch(app, process, worker)
        self._threads = ThreadPoolExecutor(16, thread_name_prefix="maintenance")
        self._busy: dict[str, Future[None]] = {}
        self._reported_at = float("-inf")

    def _tasks(self) -> dict[str, MaintenanceTask]:
        config = self._app.config()
        tasks = {
            "rescue": MaintenanceTask(recovery.rescue_expired, _EVERY_TICK, judges_absence=True),
            "wake": MaintenanceTask(recovery.wake_delayed, _EVERY_TICK),
            "republish": MaintenanceTask(recovery.republish_lost, _EVERY_SECOND),
            "resume": MaintenanceTask(recovery.resume_waiting, _EVERY_TICK),
            "deliver": MaintenanceTask(lambda _: self._dispatcher.dispatch(), _EVERY_TICK),
            "absence": MaintenanceTask(
                absence.watch_for_absence, _EVERY_SECOND, judges_absence=True
            ),
            "questions": MaintenanceTask(recovery.follow_up_questions, _EVERY_TICK),
            "timers": MaintenanceTask(timers.fire_timers, _EVERY_SECOND),
            "chain": MaintenanceTask(triggers.admit_chained, _EVERY_TICK),
            "sources": MaintenanceTask(triggers.watch_sources, _EVERY_SECOND, judges_absence=True),
            "review": MaintenanceTask(housekeeping.review_jobs, timedelta(seconds=5)),
        }
        if config.monitor:
            tasks["monitor"] = MaintenanceTask(housekeeping.ping_monitor, config.monitor.every)
        if self._has_workspace:
            # A task of its own, or a beat that kept winning the claim would starve it.
            tasks["write_back"] = MaintenanceTask(
                lambda _: self._dispatcher.write_back(), _EVERY_TICK
            )
            tasks["outages"] = MaintenanceTask(outages.watch_breakers, timedelta(seconds=10))
            tasks["prune"] = MaintenanceTask(
                housekeeping.prune, min(config.retention / 2, timedelta(seconds=30))
            )
        return tasks

    def start(self) -> None:
        self._thread.start()
        watch = partial(self._death_watch.watch, self._stopping)
        threading.Thread(target=watch, name="death watch", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._threads.shutdown(wait=False)
        self._dispatcher.stop()

    def _loop(self) -> None:
        failing = False
        while not self._stopping.is_set():
            try:
                with suppress(MatinsError):  # A full disk must not stop the tasks.
                    self._app.liveness.show()
                self._report_alive()
                for name, task in self._claim().items():
                    self._busy[name] = self._threads.submit(self._perform, name, task)
                failing = False
            except Exception as error:
                if not failing:
                    log.warning("maintenance tasks not claimed", error=str(error))
                failing = True
            self._stopping.wait(_TICK_SECONDS)
        with suppress(MatinsError):
            heartbeats.renew(self._app.db, self._process, timedelta())

    def _report_alive(self) -> None:
        lease = self._app.settings.lease_seconds
        if time.monotonic() - self._reported_at > lease / 3:
            heartbeats.renew(self._app.db, self._process, timedelta(seconds=lease))
            self._app.learn_secrets()
            self._reported_at = time.monotonic()

    def _claim(self) -> dict[str, MaintenanceTask]:
        lease = timedelta(seconds=self._app.settings.lease_seconds)
        lapse, catch_up = lease / 2, max(lease / 3, timedelta(seconds=0.9))
        idle = {
            name: task
            for name, task in self._tasks().items()
            if name not in self._busy or self._busy[name].done()
        }
        asked_at = time.monotonic()
        claimed = claim_due(self._app.db, {name: d.every for name, d in idle.items()}, lapse)
        stalled = time.monotonic() - asked_at > lapse.total_seconds()
        return {
            name: idle[name]
            for name, steady in claimed.items()
            if not idle[name].judges_absence or (steady >= catch_up and not stalled)
        }

    def _perform(self, name: str, task: MaintenanceTask) -> None:
        try:
            with self._app.liveness.within(f"the task {name}", _LONGEST_TASK_SECONDS):
                task.run(self._app)
        except MatinsError as error:
            log.warning("maintenance task failed", task=name, error=str(error))
        except Exception:
            log.exception("maintenance task failed", task=name)
