"""The life of a run on a worker: claim, lock, execute, finish.

The task `matins.execute` calls `serve`. From here, read `agent/loop.py` and then `journal.py`.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial

import structlog

from matins.app_context import AppContext
from matins.coordination.circuit_breaker import CircuitBreakers
from matins.coordination.lock import Locks
from matins.coordination.rate_limiter import RateLimiter
from matins.db.execution import leases
from matins.db.execution.leases import LOSSES_TO_SET_ASIDE, TIME_TO_FINISH, Claimed, LeaseLost
from matins.db.execution.runs import Ready
from matins.definitions.job import SOLE_STEP
from matins.errors import DatabaseUnavailable
from matins.outcome import Outcome
from matins.runs.transitions import release_alone
from matins_worker.claim import Claim
from matins_worker.concurrency import Concurrency
from matins_worker.failures import crashed, guarded
from matins_worker.flusher import Flusher
from matins_worker.journal import Journal
from matins_worker.model.budget import Budget
from matins_worker.model.gateway import Gateway
from matins_worker.runtime import Runtime
from matins_worker.set_aside import SetAside
from matins_worker.skills.library import Library
from matins_worker.summary import note_skills, with_summary
from matins_worker.tools.calling import SkillCaller
from matins_worker.tools.live import LiveTools
from matins_worker.watchdog import Watchdog
from matins_worker.workflow import kinds
from matins_worker.workflow.context import child_context, sole_context
from matins_worker.workflow.coordinator import Coordinator

log = structlog.get_logger()
Execute = Callable[[Claimed, float], list[Ready]]

# The run's last worker lets go of its Redis lock just after its commit.
_SECONDS_FOR_LOCK = 0.1


class Worker:
    """What the threads of one worker process share."""

    def __init__(self, app: AppContext, name: str, home_lane: str = "default") -> None:
        self.app = app
        self.name = name
        self.draining = threading.Event()
        self.library = Library(app.settings, app.config, home_lane)
        self._lease = timedelta(seconds=app.settings.lease_seconds)
        self._locks = Locks(app.settings)
        self.breakers = CircuitBreakers(self._locks.client, app.settings.redis_prefix)
        self._limiter = RateLimiter(self._locks.client, app.settings.redis_prefix)
        self._watchdog, self._flusher = Watchdog(app), Flusher()
        self._set_aside = SetAside(app, self.draining)

    def start(self) -> None:
        self._watchdog.start()
        self._flusher.start()

    def serve(self, lane: Concurrency, on_claim: Callable[[str], object]) -> str | None:
        """Answer one of a lane's messages with whichever of its runs is next, and say which.

        A broker knows no priorities and no fairness, so a message only means that one more run is
        ready. If it comes to nothing here, maintenance sends another.
        """
        why = "the lane is full"
        with lane.taken() as taken:
            asked_at, run = time.monotonic(), None
            if taken and not self.draining.is_set():
                why = "no run is waiting for this worker"
                try:
                    run = lane.claim_next(self.app.db, self.name, self._lease)
                except DatabaseUnavailable as error:
                    why = str(error)
            if run:
                on_claim(run.id)
                suspect = run.losses >= LOSSES_TO_SET_ASIDE
                self._take_on(run, asked_at, self._set_aside.execute if suspect else self.execute)
                return run.id
        log.info("delivery dropped", lane=lane.name, why=why)
        return None

    def perform(self, run_id: str) -> bool:
        """The same for one run, always in this process. False if it was not there to be claimed."""
        asked_at = time.monotonic()
        if run := leases.claim(self.app.db, run_id, self.name, self._lease):
            self._take_on(run, asked_at, self.execute)
        return bool(run)

    def _take_on(self, run: Claimed, asked_at: float, execute: Execute) -> None:
        names = {"run": run.root_id, "job": run.job, "trace_id": run.trace_id}
        names |= {"child": run.id} if run.parent_id else {}
        with structlog.contextvars.bound_contextvars(**names):
            log.info("run claimed", attempt=run.attempts, epoch=run.epoch)
            try:
                self._lock_and_execute(run, asked_at, execute)
            except LeaseLost:
                log.warning("lease lost")
            except DatabaseUnavailable as error:
                log.warning("run left until its lease expires", error=str(error))
            except Exception as error:  # It could not be begun, or its outcome could not be stored.
                with suppress(LeaseLost, DatabaseUnavailable):
                    release_alone(self.app, run, crashed(run, error))

    def _lock_and_execute(self, run: Claimed, asked_at: float, execute: Execute) -> None:
        lock = self._locks.on(run.id, (run.time_left + TIME_TO_FINISH).total_seconds())
        if not lock.acquire(_SECONDS_FOR_LOCK):
            later = Outcome.later("Waiting for its lock in Redis.", lock.lapses_in())
            release_alone(self.app, run, later)
            return
        try:
            with self._watchdog.renewing(run, lock):
                ready = execute(run, asked_at)
        finally:
            lock.release()
        self.app.broker.publish(ready)

    def execute(self, run: Claimed, asked_at: float) -> list[Ready]:
        """To the end of its claim. Returns the runs that now need a message."""
        runtime = self.assemble(run, asked_at)
        with self._flusher.watching(runtime.journal), runtime.journal.keeping_write_result():
            outcome = guarded(runtime.claim, partial(_execute, runtime))
        ready = runtime.journal.finish(outcome)
        facts = ("state", "verdict", "reason", "headline")
        log.info("run released", **{name: getattr(outcome, name) for name in facts})
        return ready

    def assemble(self, run: Claimed, asked_at: float) -> Runtime:
        """A replay, a dry run and a test each put parts of their own in here."""
        claim = Claim(self.app, run, asked_at, self.draining)
        journal = Journal(claim)
        models, skills = self.models_for(claim, journal), self.skills_for(claim, journal)
        return Runtime(claim, journal, models, LiveTools(claim, journal, skills, models))

    def models_for(self, claim: Claim, journal: Journal) -> Gateway:
        return Gateway(claim, journal, Budget(claim, journal), self.breakers, self._limiter)

    def skills_for(self, claim: Claim, journal: Journal) -> SkillCaller:
        return SkillCaller(claim, journal, self.library, self.breakers)

    def close(self) -> None:
        self._watchdog.stop()
        self._flusher.stop()
        self.library.close()
        self._locks.client.close()


def _execute(runtime: Runtime) -> Outcome:
    """As far as the run can go. It raises Stop wherever it has to wait."""
    if runtime.claim.child:
        return kinds.perform(child_context(runtime, runtime.claim.child))
    job, names = runtime.claim.version.job, runtime.claim.names()
    skills = runtime.tools.skills_of(job.graph.steps.values())
    note_skills(runtime, skills)
    skipped: set[str] = set()
    if job.steps:
        outcome = (coordinator := Coordinator(runtime, names, skills)).run()
        skipped = coordinator.skipped
    else:  # A graph of one has nothing to coordinate, so this goes straight to `AgentLoop.run`.
        outcome = kinds.perform(sole_context(runtime, job.graph.steps[SOLE_STEP], names, skills))
    return with_summary(runtime, names, outcome, skipped) if outcome.succeeded else outcome
