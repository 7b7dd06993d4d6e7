"""Starts and stops Matins's part of `celery -A matins worker`."""

import os
import sys
from functools import partial
from typing import Any

import structlog
from celery import bootsteps, signals
from celery.concurrency.thread import TaskPool

from matins.errors import MatinsError
from matins.fleet import Fleet
from matins.keeper.loop import Keeper
from matins.settings import load_settings
from matins.store.upkeep.heartbeats import Process
from matins.workspace.job import LANES, TRIGGER_QUEUE
from matins_worker import tasks
from matins_worker.worker import Worker
from matins_worker.write_back import call_with_progress

log = structlog.get_logger()


class Service(bootsteps.StartStopStep):
    def __init__(self, controller: Any, **options: Any) -> None:
        super().__init__(controller, **options)
        try:
            _require_threads(controller.pool_cls)
            fleet = Fleet(load_settings())
            lanes = [lane for lane in LANES if lane in controller.app.amqp.queues.consume_from]
            name = f"{controller.hostname} (pid {os.getpid()})"
            self._worker = Worker(fleet, controller.hostname)
            write_back = partial(call_with_progress, self._worker.library)
            process = Process(name, "worker", lanes, slots=controller.concurrency)
            self._keeper = Keeper(fleet, process, write_back)
        except MatinsError as error:
            sys.exit(f"error: {error}")
        tasks.register(controller.app, self._worker)
        # Any worker can admit a `celery call`, whichever lanes it serves.
        controller.app.amqp.queues.select_add(controller.app.amqp.queues[TRIGGER_QUEUE])
        # Celery's banner is not JSON.
        controller.quiet = controller.quiet or not sys.stderr.isatty()

        signals.worker_ready.connect(self._on_ready)
        signals.worker_shutting_down.connect(self._on_signal)
        # Not this step's `stop`: the watchdog has to outlive the last run in the pool.
        signals.worker_shutdown.connect(self._on_shutdown)

    def start(self, controller: Any) -> None:
        self._worker.library.refresh()
        self._worker.watchdog.start()
        self._keeper.start()

    def _on_ready(self, **_: Any) -> None:
        log.info("worker ready", worker=self._worker.name)

    def _on_signal(self, **_: Any) -> None:
        self._worker.draining.set()

    def close(self, controller: Any) -> None:
        """`celery control shutdown` comes this way, with no signal."""
        self._worker.draining.set()

    def _on_shutdown(self, **_: Any) -> None:
        self._keeper.stop()
        self._worker.close()
        log.info("worker stopped", worker=self._worker.name)


def _require_threads(pool: type) -> None:
    if not issubclass(pool, TaskPool):
        raise MatinsError(
            f"Matins cannot use the {pool.__module__.rpartition('.')[2]} pool: its runs share one "
            "watchdog and one set of skill hosts, in threads. Leave out --pool."
        )
