"""What `celery -A matins beat` runs."""

import os
import socket
import sys
from typing import Any

import structlog
from celery import beat

from matins.app_context import AppContext
from matins.db.registry import schedules
from matins.db.system.heartbeats import Process
from matins.errors import DatabaseUnavailable, MatinsError
from matins.maintenance.loop import Maintenance
from matins.settings import load_settings
from matins_beat.clock import fire_due
from matins_beat.polling import Poller

log = structlog.get_logger()

# Beat sleeps for exactly what `tick` returns. The longest nap bounds how late a newly applied job
# is noticed; the shortest keeps us from spinning on a row that another beat has locked.
_LONGEST_NAP = 0.5
_SHORTEST_NAP = 0.01


class Scheduler(beat.Scheduler):
    _maintenance: Maintenance | None = None

    def setup_schedule(self) -> None:
        """All I/O starts here: Celery also builds a lazy scheduler, which skips this."""
        try:
            self._app = AppContext(load_settings())
            name = f"beat-{os.getpid()}@{socket.gethostname()}"
            self._maintenance = Maintenance(self._app, Process(name, "beat", lanes=[]))
        except MatinsError as error:
            sys.exit(f"error: {error}")
        self._poller = Poller(self._app)
        self._maintenance.start()
        log.info("beat ready")

    def tick(self, *args: Any, **kwargs: Any) -> float:
        """Never raises: an exception here would end beat."""
        self._app.liveness.expect("the clock")
        try:
            fire_due(self._app)
            self._poller.poll_due()
            wait = schedules.until_next(self._app.db)
        except DatabaseUnavailable as error:
            log.warning("clock stopped", error=str(error))
            return 1
        except Exception:
            log.exception("clock stopped")
            return 1
        if wait is None:
            return _LONGEST_NAP
        return min(max(wait.total_seconds(), _SHORTEST_NAP), _LONGEST_NAP)

    def close(self) -> None:
        if self._maintenance:
            self._app.liveness.forget("the clock")
            self._poller.stop()
            self._maintenance.stop()
