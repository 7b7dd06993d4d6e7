"""The two Celery tasks. `Worker.perform` has the life of a run."""

from typing import Any

import structlog
from celery import Celery, Task
from celery.exceptions import Reject

from matins.broker import EXECUTE_TASK, TRIGGER_TASK, TriggerRefused
from matins.errors import DatabaseUnavailable, MatinsError
from matins.runs.admission import fire
from matins.runs.firing import Firing
from matins_worker.worker import Worker

log = structlog.get_logger()


def register(app: Celery, worker: Worker) -> None:
    @app.task(name=EXECUTE_TASK, lazy=False)
    def execute(run_id: str) -> None:
        worker.perform(run_id)

    @app.task(
        name=TRIGGER_TASK, lazy=False, bind=True, ignore_result=False, throws=(TriggerRefused,)
    )
    def trigger(task: "Task[..., Any]", job: str, input: Any = None, key: Any = None) -> str:
        """Fire a job, and return its run's id. A redelivery has the same id, so the same run."""
        firing = Firing(
            trigger="celery",
            input={} if input is None else input,
            key=None if key is None else str(key),
            id=str(task.request.id),
        )
        while True:
            try:
                return fire(worker.fleet, str(job), firing).id
            except DatabaseUnavailable as error:
                log.warning("admission delayed", job=job, error=str(error))
                # Until it is admitted, the message is this firing's only record.
                if worker.draining.wait(1):
                    raise Reject(str(error), requeue=True) from error
            except MatinsError as error:
                raise TriggerRefused(str(error)) from None
