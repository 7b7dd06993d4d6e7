"""The app that `celery -A matins` finds."""

import sys
from typing import Any

from celery import Celery, signals

from matins.broker import celery_config
from matins.errors import MatinsError
from matins.logs import configure_logs
from matins.settings import load_settings


def _config() -> dict[str, Any]:
    try:
        return celery_config(load_settings())
    except MatinsError as error:
        sys.exit(f"error: {error}")


app = Celery("matins", fixups=[])
app.add_defaults(_config)
# By name, so that beat, Flower and `celery call` never import the worker's code.
app.steps["worker"].add("matins_worker.service:Service")


@signals.celeryd_init.connect
def _before_worker(conf: Any, options: dict[str, Any], **_: Any) -> None:
    conf.worker_arguments = options  # A bootstep is not told of `--queues`.
    configure_logs(load_settings().log_level)  # To catch Celery's early warnings.


@signals.setup_logging.connect
def _use_our_logs(loglevel: int, logfile: str | None, **_: Any) -> None:
    configure_logs(load_settings().log_level, library_level=loglevel, file=logfile)
