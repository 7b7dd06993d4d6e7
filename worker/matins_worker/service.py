"""Starts and stops Matins's part of `celery -A matins worker`."""

import gc
import os
import sys
from functools import partial
from typing import Any

import structlog
from celery import bootsteps, signals
from celery.concurrency.thread import TaskPool
from celery.utils.text import str_to_list

from matins.app_context import AppContext
from matins.db.system.heartbeats import Process, name_of
from matins.definitions.lanes import TRIGGER_QUEUE, Lane
from matins.errors import MatinsError, suggest
from matins.liveness import Liveness
from matins.maintenance.loop import Maintenance
from matins.settings import load_settings
from matins.tls import tls_context
from matins_worker import tasks
from matins_worker.concurrency import Concurrency
from matins_worker.consuming import SeparateConsumers
from matins_worker.worker import Worker
from matins_worker.write_back import call_with_progress

log = structlog.get_logger()

_TRIGGER_CONCURRENCY = 4


class Service(bootsteps.StartStopStep):
    def __init__(self, controller: Any, **options: Any) -> None:
        super().__init__(controller, **options)
        try:
            _require_threads(controller.pool_cls)
            # Left to the first model calls, this would come between checking a lease and sending.
            tls_context()
            app = AppContext(load_settings())
            app.tracer  # noqa: B018  Likewise, and so that it says now if it cannot be had.
            app.liveness.ready = False
            self._lanes = app.config().lanes
            self._each = controller.app.conf.worker_arguments.get("concurrency")
            self._concurrency: dict[str, Concurrency] = {}
            served = self._take_over_queues(controller)
            home = "default" if "default" in served else next(iter(served), "default")
            self._worker = Worker(app, controller.hostname, home)
            write_back = partial(call_with_progress, app, self._worker.library)
            name = name_of(controller.hostname, os.getpid())
            self._maintenance = Maintenance(
                app, Process(name, "worker", [*served], served), write_back, self._worker.name
            )
        except MatinsError as error:
            sys.exit(f"error: {error}")
        tasks.register(controller.app, self._worker, self._concurrency_of)
        controller.app.steps["consumer"].add(_liveness_of_consumer(app.liveness))
        # Celery's banner is not JSON.
        controller.quiet = controller.quiet or not sys.stderr.isatty()

        signals.worker_ready.connect(self._on_ready)
        signals.worker_shutting_down.connect(self._on_signal)
        # Not this step's `stop`: the watchdog has to outlive the last run in the pool.
        signals.worker_shutdown.connect(self._on_shutdown)

    def _take_over_queues(self, controller: Any) -> dict[str, int]:
        """Each lane that this worker serves, with its concurrency."""
        amqp, options = controller.app.amqp, controller.app.conf.worker_arguments
        wanted = set(str_to_list(options.get("queues")) or self._lanes) - {TRIGGER_QUEUE}
        for name in wanted - self._lanes.keys():
            raise MatinsError(f"unknown lane {name!r}; {suggest(name, self._lanes)}")
        wanted -= set(str_to_list(options.get("exclude_queues")) or ())
        served = {name: self._concurrency_of(name).limit for name in self._lanes if name in wanted}
        # Any worker can admit a `celery call`, whichever lanes it serves.
        amqp.queues.select([*served, TRIGGER_QUEUE])
        amqp.Consumer = partial(SeparateConsumers, lambda name: self._concurrency_of(name).limit)
        # Threads start only when needed, and `Concurrency` lets as many wait as run.
        threads = 2 * (sum(served.values()) + _TRIGGER_CONCURRENCY)
        controller.concurrency = controller.min_concurrency = threads
        return served

    def _concurrency_of(self, queue: str) -> Concurrency:
        count = int(self._each or self._lanes.get(queue, Lane()).concurrency)
        count = _TRIGGER_CONCURRENCY if queue == TRIGGER_QUEUE else count
        return self._concurrency.get(queue) or self._concurrency.setdefault(
            queue, Concurrency(queue, count)
        )

    def start(self, controller: Any) -> None:
        self._worker.library.refresh()
        self._worker.start()
        self._maintenance.start()

    def _on_ready(self, **_: Any) -> None:
        # What has been imported never becomes garbage, and a run's own dies young.
        gc.freeze()
        gc.set_threshold(10_000)
        self._worker.app.liveness.ready = True
        log.info("worker ready", worker=self._worker.name)

    def _on_signal(self, **_: Any) -> None:
        self._worker.draining.set()

    def close(self, controller: Any) -> None:
        """`celery control shutdown` comes this way, with no signal."""
        self._worker.draining.set()

    def _on_shutdown(self, **_: Any) -> None:
        self._maintenance.stop()
        self._worker.close()
        self._worker.app.tracer.close()
        log.info("worker stopped", worker=self._worker.name)


def _liveness_of_consumer(liveness: Liveness) -> type:
    class Ticking(bootsteps.StartStopStep):
        """Celery's own loop is expected to go round only while it has a connection."""

        def start(self, consumer: Any) -> None:
            liveness.expect("the consumer")
            self._timer = consumer.timer.call_repeatedly(10, liveness.expect, ("the consumer",))

        def stop(self, consumer: Any) -> None:
            if timer := vars(self).pop("_timer", None):
                timer.cancel()
            liveness.forget("the consumer")

        shutdown = stop
        requires = ("celery.worker.consumer.tasks:Tasks",)

    return Ticking


def _require_threads(pool: type) -> None:
    if not issubclass(pool, TaskPool):
        raise MatinsError(
            f"Matins cannot use the {pool.__module__.rpartition('.')[2]} pool: its runs share one "
            "watchdog and one set of skill hosts, in threads. Leave out --pool."
        )
