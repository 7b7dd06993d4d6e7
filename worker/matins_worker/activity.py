"""Shows people what a run is doing while it does it. A call that is soon over costs nothing."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

from matins.db.database import Sql
from matins.db.execution import logs, open_calls
from matins.db.execution.logs import Line
from matins.db.execution.open_calls import NewCall
from matins_worker.claim import Claim

_EVERY_SECONDS = 1


@dataclass(eq=False)
class Task:
    source: str
    lines: Callable[[], Sequence[Line]]  # All that it has logged so far.
    call: NewCall | None
    since: float = field(default_factory=time.monotonic)
    is_shown: bool = False
    lines_stored: int = 0

    @property
    def age(self) -> timedelta:
        return timedelta(seconds=time.monotonic() - self.since)

    def take_lines(self) -> Sequence[Line]:
        new = self.lines()[self.lines_stored :]
        self.lines_stored += len(new)
        return new


class Activity:
    def __init__(self, claim: Claim, defer: Callable[[Callable[[Sql], object]], None]) -> None:
        self._claim = claim
        self._defer = defer
        self._tasks: set[Task] = set()
        self._lock = threading.Lock()
        self._showing = threading.Lock()
        self._shown_at = time.monotonic()

    @contextmanager
    def of(
        self, source: str, lines: Callable[[], Sequence[Line]] = list, call: NewCall | None = None
    ) -> Iterator[Task]:
        """A call that has been given an `error` by the end stays on show."""
        task, run = Task(source, lines, call), self._claim.run
        with self._lock:
            self._tasks.add(task)
        try:
            yield task
        finally:
            with self._lock:
                self._tasks.remove(task)
            if rest := task.take_lines():
                self._defer(lambda sql: logs.add(sql, run.id, source, rest))
            if (last := task.call) and last.error:
                self._defer(lambda sql: open_calls.note(sql, run, last, task.age))
            elif last and task.is_shown:
                self._defer(lambda sql: open_calls.drop(sql, run.id, last.position))

    def is_due(self) -> bool:
        """True once a second at most."""
        if (now := time.monotonic()) - self._shown_at < _EVERY_SECONDS or self._showing.locked():
            return False
        self._shown_at = now
        return bool(self._tasks)

    def show(self) -> None:
        """From another thread, and outside the journal: nothing that a run does rests on it."""
        run, db = self._claim.run, self._claim.app.db
        with self._showing:
            with self._lock:
                slow = [task for task in self._tasks if task.age.total_seconds() >= _EVERY_SECONDS]
                news = [(task, task.is_shown, task.take_lines()) for task in slow]
                for task in slow:
                    task.is_shown = True
            for task, was_shown, lines in news:
                if task.call and not was_shown:
                    open_calls.note(db, run, task.call, task.age)
                if lines:
                    logs.add(db, run.id, task.source, lines)
