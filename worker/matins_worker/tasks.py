"""The two Celery tasks. `Worker` has the life of a run."""

from collections.abc import Callable
from typing import Any

import structlog
from celery import Celery, Task
from celery.exceptions import Reject
from celery.worker import state

from matins.broker import EXECUTE_TASK, TRIGGER_TASK, TriggerRefused
from matins.db.registry.selection import Selector
from matins.errors import DatabaseUnavailable, MatinsError
from matins.operations.controls import is_one_job, to_fire
from matins.runs.admission import fire
from matins.runs.firing import Firing
from matins_worker.concurrency import Concurrency
from matins_worker.worker import Worker

log = structlog.get_logger()


def register(celery: Celery, worker: Worker, concurrency_of: Callable[[str], Concurrency]) -> None:
    @celery.task(name=EXECUTE_TASK, lazy=False, bind=True)
    def execute(task: "Task[..., Any]", run_id: str) -> str | None:
        """`run_id` made the call for a worker. The result is the run that got it."""

        def show_in_inspect(claimed: str) -> None:
            if request := state.requests.get(str(task.request.id)):
                request.args[:] = [claimed]

        lane = (task.request.delivery_info or {})["routing_key"]
        return worker.serve(concurrency_of(str(lane)), show_in_inspect)

    @celery.task(
        name=TRIGGER_TASK, lazy=False, bind=True, ignore_result=False, throws=(TriggerRefused,)
    )
    def trigger(
        task: "Task[..., Any]", job: str, input: Any = None, key: Any = None
    ) -> str | list[str]:
        """Fire a job, and return its run's id, or those of its instances' runs. A redelivery has
        the same id, so the same runs.
        """
        app, selector = worker.app, Selector(str(job))
        firing = Firing(
            trigger="celery",
            input={} if input is None else input,
            key=None if key is None else str(key),
            id=str(task.request.id),
            traceparent=getattr(task.request, "traceparent", None),
        )
        while True:
            try:
                ids = [fire(app, name, firing).id for name in to_fire(app.db, selector)]
                return ids[0] if is_one_job(app.db, selector) else ids
            except DatabaseUnavailable as error:
                log.warning("admission delayed", job=job, error=str(error))
                # Until it is admitted, the message is this firing's only record.
                if worker.draining.wait(1):
                    raise Reject(str(error), requeue=True) from error
            except MatinsError as error:
                raise TriggerRefused(str(error)) from None
