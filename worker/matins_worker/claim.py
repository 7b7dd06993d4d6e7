"""What a worker knows of the run that it has claimed, and how long it may go on with it."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, TypeVar

import structlog
import tenacity

from matins.app_context import AppContext
from matins.db.database import Database
from matins.db.execution.leases import TIME_TO_FINISH, Claimed
from matins.db.execution.runs import Run
from matins.db.registry.jobs import Version
from matins.definitions.steps import StepSpec
from matins.durations import format_duration
from matins.errors import DatabaseUnavailable
from matins.outcome import Outcome
from matins.runs.names import run_names
from matins_worker.workflow.children import load_child

log = structlog.get_logger()
T = TypeVar("T")

_SHORTEST_CALL = 0.001
_PASSES = tenacity.retry_if_exception_type(DatabaseUnavailable)
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.05, max=1)


class Stop(BaseException):
    """Leave the run here. Not an Exception, so nothing on the way up swallows it."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Claim:
    def __init__(
        self, app: AppContext, run: Claimed, asked_at: float, draining: threading.Event
    ) -> None:
        """`asked_at` is from before the claim was sent, so our clock never outlasts the lease."""
        self.app = app
        self.run = run
        self.asked_at = asked_at
        self._answered_at = time.monotonic()
        self._deadline = asked_at + run.time_left.total_seconds()
        self._draining = draining
        self._version: Version | None = None
        self.child = self.query(lambda db: load_child(db, run)) if run.parent_id else None
        self.root: Run = self.child.parent if self.child else run

    @property
    def version(self) -> Version:
        """Raises MatinsError if this release cannot read it."""
        if self._version is None:
            job, number = self.run.job, self.run.version
            self._version = self.query(lambda db: self.app.versions.get(db, job, number))
        return self._version

    @property
    def own_step(self) -> StepSpec | None:
        """The one step that a child executes, once its version has been read."""
        if self.child and self._version:
            return self._version.job.graph.steps[self.child.stage.step]
        return None

    @property
    def tries(self) -> tuple[int, int]:
        """Which try this is, and of how many: by its step's `retries`, or else by its attempts."""
        if self.own_step and self.own_step.retries is not None:
            return self.run.errors + 1, self.own_step.retries + 1
        return self.run.attempts, self.run.max_attempts

    def names(self) -> dict[str, Any]:
        """For templates."""
        return run_names(self.version, self.root) | {"steps": {}}

    def amend(self, **changes: Any) -> None:
        """After committing a change to the run's own row."""
        self.run = replace(self.run, **changes)

    def now(self) -> datetime:
        """By the database's clock, and never ahead of it."""
        assert self.run.claimed_at
        return self.run.claimed_at + timedelta(seconds=time.monotonic() - self._answered_at)

    def allow(self, timeout: float) -> float:
        """A call's timeout, cut to the time the run has left."""
        return max(min(timeout, self._deadline - time.monotonic()), _SHORTEST_CALL)

    def sleep(self, seconds: float) -> None:
        self._draining.wait(self.allow(seconds))

    def stop_unless_free(self, state: str) -> None:
        """`state` is what Postgres last said of the run."""
        if state == "halted":
            headline = "Halted before its next call."
            raise Stop(Outcome(state="waiting", reason="halted", headline=headline))
        if state != "running":
            raise Stop(Outcome.later(None))
        self.check_time()
        if self._draining.is_set():
            raise Stop(Outcome.later("Handed back by a worker that is shutting down."))

    def check_time(self) -> None:
        if outcome := self.out_of_time():
            raise Stop(outcome)

    def out_of_time(self) -> Outcome | None:
        if time.monotonic() < self._deadline:
            return None
        limit, own = self.version.job.limits.time, self.own_step and self.own_step.time_limit
        headline = f"Stopped at its time limit of {format_duration(min(own or limit, limit))}."
        return replace(Outcome.blocked("time_limit", headline), fatal=not own or own > limit)

    def query(self, operation: Callable[[Database], T], *, outlasts_lease: bool = False) -> T:
        """Sit out trouble with Postgres while the run is ours, rather than drop what was paid for.

        The operation must be safe to repeat: its commit may have landed just as the link broke.
        A write's result `outlasts_lease`, since it counts however late it comes.
        """
        lease = self.app.settings.lease_seconds

        def gives_up(tries: tenacity.RetryCallState) -> bool:
            over = time.monotonic() > self._deadline + TIME_TO_FINISH.total_seconds()
            if over and not outlasts_lease:
                return True
            return (over or self._draining.is_set()) and (tries.seconds_since_start or 0) > lease

        retrying = tenacity.Retrying(
            retry=_PASSES, wait=_BACKOFF, stop=gives_up, before_sleep=_log_retry, reraise=True
        )
        return retrying(operation, self.app.db)


def _log_retry(tries: tenacity.RetryCallState) -> None:
    error = tries.outcome and tries.outcome.exception()
    log.warning("statement will be retried", tries=tries.attempt_number, error=str(error))
