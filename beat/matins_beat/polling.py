"""Takes the sources that are due, and reads each in a thread of its own.

A lease gives a source to one beat at a time, which keeps its events in order. Their ids, and not
the lease, are what keep any from running twice.
"""

import threading
import time
from contextlib import suppress
from datetime import timedelta

import structlog

from matins.app_context import AppContext
from matins.db.registry import sources
from matins.db.registry.sources import Hold
from matins.definitions.triggers import Polled
from matins.errors import DatabaseUnavailable, MatinsError, explain
from matins.runs.admission import require_room
from matins_beat.poll import Poll, TurnOver
from matins_beat.sources import READERS

log = structlog.get_logger()

_BATCH = 50
_AFTER_AN_ERROR = timedelta(seconds=1), timedelta(seconds=15)
_STOP_SECONDS = 2
_STUCK_SECONDS = 600


class Poller:
    def __init__(self, app: AppContext) -> None:
        self._app = app
        self._lease = timedelta(seconds=app.settings.lease_seconds)
        self._stopping = threading.Event()
        self._turns: dict[threading.Thread, tuple[Hold, float]] = {}
        self._extended_at = 0.0

    def poll_due(self) -> list[threading.Thread]:
        db, now = self._app.db, time.monotonic()
        self._turns = {thread: turn for thread, turn in self._turns.items() if thread.is_alive()}
        # A slow query cannot renew its own lease, and two beats would take it from each other.
        if self._turns and now - self._extended_at > self._lease.total_seconds() / 3:
            young = [hold for hold, began in self._turns.values() if now - began < _STUCK_SECONDS]
            sources.extend(db, young, self._lease)
            self._extended_at = now
        busy = [hold for hold, _ in self._turns.values()]
        for hold in sources.take_due(db, self._lease, busy, _BATCH):
            thread = threading.Thread(target=self._take_turn, args=(hold,), daemon=True)
            self._turns[thread] = hold, now
            thread.start()
        return list(self._turns)

    def stop(self) -> None:
        """Hand the sources over, so that another beat need not wait out their leases."""
        self._stopping.set()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._turns:
            thread.join(max(0, deadline - time.monotonic()))

    def _take_turn(self, hold: Hold) -> None:
        wait, cause = timedelta(), None
        try:
            version = self._app.versions.get(self._app.db, hold.job, hold.version)
            trigger = version.job.trigger_named(hold.name)
            if trigger is None or not isinstance(source := trigger.source, Polled):
                return  # The job changed just as the source was taken.
            wait = source.every
            # First, so that a message is not taken and put back over and over.
            require_room(self._app.db, self._app, version)
            READERS[type(source)](Poll(self._app, hold, version, trigger, self._stopping), source)
        except TurnOver:
            wait = timedelta()
        except Exception as error:  # A source can fail in any way that its driver can.
            cause, wait = explain(error), min(max(wait, _AFTER_AN_ERROR[0]), _AFTER_AN_ERROR[1])
            if cause != hold.error:
                unexpected = not isinstance(error, MatinsError | OSError)
                log.warning(
                    "source not read",
                    job=hold.job,
                    source=hold.name,
                    error=cause,
                    exc_info=unexpected,
                )
        with suppress(DatabaseUnavailable):  # The lease will run out.
            sources.release(self._app.db, hold, wait, cause)
