"""One beat's turn at one source."""

import threading
import time
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any, TypeVar

from matins.app_context import AppContext
from matins.db.database import Sql
from matins.db.execution import seen_events
from matins.db.registry import sources
from matins.db.registry.jobs import Version
from matins.db.registry.sources import Hold
from matins.definitions.triggers import Trigger
from matins.runs.admission import admit
from matins.runs.events import event_firing
from matins.runs.firing import Firing, event_id

T = TypeVar("T")


class TurnOver(BaseException):
    """Beat is stopping, the job has changed, or another beat has the source now."""


class Poll:
    def __init__(
        self,
        app: AppContext,
        hold: Hold,
        version: Version,
        trigger: Trigger,
        stopping: threading.Event,
    ) -> None:
        self.app = app
        self.job = hold.job
        self.place = hold.place
        self.trigger = trigger
        self._hold = hold
        self._version = version
        self._stopping = stopping
        self._lease = timedelta(seconds=app.settings.lease_seconds)
        self._renewed_at = float("-inf")

    def unseen(self, found: Mapping[str, T]) -> Iterator[tuple[str, T]]:
        """Those of the events, given by id, that have never been admitted."""
        new = seen_events.unseen(self.app.db, self.job, [*map(event_id, found)])
        return ((id, item) for id, item in found.items() if event_id(id) in new)

    def deliver(self, id: str, input: Any, type: str) -> None:
        self.admit(event_firing(self.trigger, self.app.settings, id, input, type=type))

    def admit(self, firing: Firing) -> None:
        """Once this returns, the event has a run. Raises BacklogFull."""
        with self.app.db.transaction() as tx:
            self._renew(tx)
            admission = admit(tx, self.app, self._version, firing)
        admission.announce(self.app.broker)

    def save(self, place: Any) -> None:
        if place != self.place:
            sources.save_place(self.app.db, self._hold, place)

    def rest(self, pause: timedelta) -> None:
        """For a reader that stays connected between looks."""
        until = time.monotonic() + pause.total_seconds()
        third = self._lease.total_seconds() / 3
        while (left := until - time.monotonic()) > 0:
            if time.monotonic() - self._renewed_at > third or self._stopping.is_set():
                self._renew(self.app.db)
            self._stopping.wait(min(left, third))

    def _renew(self, sql: Sql) -> None:
        if self._stopping.is_set() or not sources.renew(sql, self._hold, self._lease):
            raise TurnOver
        self._renewed_at = time.monotonic()
