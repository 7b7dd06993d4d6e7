"""One worker's stretch of work on one run: its journal, its clock and its right to go on."""

import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import Any, Protocol, TypeVar

import structlog

from matins.durations import format_duration
from matins.errors import DatabaseUnavailable
from matins.fleet import Fleet
from matins.runs.names import run_names
from matins.runs.outcome import Outcome
from matins.store.database import Database, Transaction
from matins.store.execution import leases, logs, steps, writes
from matins.store.execution.leases import Claimed
from matins.store.execution.runs import Run
from matins.store.execution.spend import Amount
from matins.store.execution.steps import NewStep, Step
from matins.store.execution.writes import Write
from matins.store.register.jobs import Version
from matins.store.workflow.questions import NewQuestion, Question
from matins.traffic import Traffic
from matins.workflow.steps import Step as WorkflowStep
from matins.workspace.catalogue import SkillSpec
from matins_worker.skills.host import Host
from matins_worker.skills.library import Library
from matins_worker.skills.protocol import Reply

log = structlog.get_logger()
T = TypeVar("T")

_SHORTEST_CALL = 0.001
_FIRST_PAUSE = 0.025
# For this long, what Postgres last said of the run is as good as asking again.
_FRESH_SECONDS = 0.25


class Workplace(Protocol):
    """What an attempt needs of its worker."""

    fleet: Fleet
    library: Library
    traffic: Traffic
    draining: threading.Event


class StandIn(Protocol):
    """Plays the outside world, in a replay or a dry run. Any of these may raise Stop."""

    def call(
        self, attempt: "Attempt", position: str, skill: SkillSpec, arguments: dict[str, Any]
    ) -> NewStep | None:
        """None lets the call be made."""

    def answer(self, attempt: "Attempt", position: str, new: NewQuestion) -> Question: ...
    def outside_result(
        self, attempt: "Attempt", position: str, look: Any, ends: Callable[[Any], bool]
    ) -> Any: ...
    def prompted(self, opening: list[dict[str, Any]]) -> None: ...


class Stop(BaseException):
    """Leave the run here. Not an Exception, so nothing on the way up swallows it."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Attempt:
    stand_in: StandIn | None = None

    def __init__(self, worker: Workplace, run: Claimed, claimed_at: float) -> None:
        self.worker = worker
        self.run: Run = run
        # A child sets these once it has read them: its parent, its step, and its item's number.
        self.root: Run = run
        self.own_step: WorkflowStep | None = None
        self.item = 0
        # As of the last model call: what the run has spent, and its whole family.
        self.spent = (spent := Amount(run.spent_tokens, run.spent_cost), spent)
        self.settings = worker.fleet.settings
        self.outputs: dict[str, Any] = {}
        # Starting afresh gives the run new positions, beside the old ones.
        self._prefix = f"round{run.first_round}:" if run.first_round else ""
        self._deadline = claimed_at + run.time_left.total_seconds()
        self._state, self._asked_at = run.live_state, claimed_at

    @cached_property
    def version(self) -> Version:
        versions = self.worker.fleet.versions
        return self.durably(lambda db: versions.get(db, self.run.job, self.run.version))

    @cached_property
    def names(self) -> dict[str, Any]:
        """For templates. `steps` is filled in when the last of them ends."""
        return run_names(self.version, self.root) | {"steps": self.outputs}

    @cached_property
    def journal(self) -> dict[str, Step]:
        return {step.position: step for step in self._recorded if self.is_current(step.position)}

    def evidence(self, scope: str) -> list[Step]:
        """What a step's verdict rests on: its calls, and its writes from before a fresh start."""
        return [s for s in self._own_calls() if s.position.split(":")[-1].startswith(f"{scope}/")]

    @cached_property
    def all_calls(self) -> list[Step]:
        """The same for the whole run, its children included, without the calls that failed."""
        calls = [s for s in self._own_calls() if s.kind != "model" and s.status != "error"]
        if self.run.has_children:
            calls += self.durably(lambda db: steps.calls_of_children(db, self.run.id))
        return sorted(calls, key=lambda step: step.finished_at)

    def _own_calls(self) -> list[Step]:
        old = (s for s in self._recorded if s.kind == "write" and not self.is_current(s.position))
        return [*old, *self.journal.values()]

    @cached_property
    def _recorded(self) -> list[Step]:
        return self.stored(steps.of_run)

    @cached_property
    def intents(self) -> dict[str, Write]:
        """The writes that earlier claims began."""
        return {write.position: write for write in self.stored(writes.of_run)}

    def position(self, scope: str, part: object) -> str:
        return f"{self._prefix}{scope}/{part}"

    def turn_limit(self, step: WorkflowStep) -> int:
        return step.limits.turns or self.version.job.limits.turns

    def is_current(self, position: str) -> bool:
        return position.startswith(self._prefix)

    def step(self, position: str, perform: Callable[[], NewStep]) -> Step:
        """The step recorded at this position. It is performed only if there is none."""
        if position not in self.journal:
            self.checkpoint_if_stale()
            started = time.monotonic()
            with structlog.contextvars.bound_contextvars(position=position):
                new = perform()
                took = timedelta(seconds=(asked_at := time.monotonic()) - started)
                step, self._state = self.durably(
                    lambda db: steps.record(db, self.run, position, new, took)
                )
                self.journal[position], self._asked_at = step, asked_at
                log.info("step recorded", kind=step.kind, name=step.name, status=step.status)
        return self.journal[position]

    def checkpoint(self, tx: Transaction | None = None) -> None:
        """Stops the run unless it may make another call."""
        run, asked_at = self.run, time.monotonic()
        state = leases.require(tx, run) if tx else self.durably(lambda db: leases.require(db, run))
        self._state, self._asked_at = state, asked_at
        self.stop_unless_free(state)

    def checkpoint_if_stale(self) -> None:
        if time.monotonic() - self._asked_at > _FRESH_SECONDS:
            self.checkpoint()
        else:
            self.stop_unless_free(self._state)

    def stop_unless_free(self, state: str) -> None:
        if state == "halted":
            raise Stop(
                Outcome(state="waiting", reason="halted", headline="Halted before its next call.")
            )
        if state != "running":
            raise Stop(Outcome.later(None))
        self.check_time()
        if self.worker.draining.is_set():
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

    def allow(self, timeout: float) -> float:
        """A call's timeout, cut to the time the run has left."""
        return max(min(timeout, self._deadline - time.monotonic()), _SHORTEST_CALL)

    def invoke(
        self,
        host: Host,
        skill: SkillSpec,
        arguments: dict[str, Any],
        call_id: str,
        *,
        timeout: float,
        since: float | None = None,
        reconcile: bool = False,
    ) -> Reply:
        run = self.run
        context = {
            "idempotency_key": call_id,
            "run_id": run.root_id,
            "job": run.job,
            "trace_id": run.trace_id,
        }
        with structlog.contextvars.bound_contextvars(skill=skill.name):
            log.info("reading back" if reconcile else "calling skill")
            reply = host.call(skill, arguments, context, timeout, since=since, reconcile=reconcile)
        self.keep_log(skill.name, host.logged)
        # A SkillError is an answer. Only an exception, a crash or a timeout counts against it.
        self.note_health(skill, failed=reply.status == "error")
        if reply.forget:
            with suppress(leases.LeaseLost):  # A late sender must still report its write.
                self.atomically(lambda tx: writes.forget(tx, run, reply.forget))
        return reply

    def keep_log(self, source: str, lines: list[logs.Line]) -> None:
        """No call's result waits out an outage for the sake of its log."""
        if lines:
            with suppress(DatabaseUnavailable):
                logs.add(self.worker.fleet.db, self.run.id, source, lines)

    def note_health(self, skill: SkillSpec, *, failed: bool) -> None:
        rule = self.worker.fleet.config().breaker
        self.worker.traffic.record(f"skill:{skill.name}", rule, failed=failed)

    def durably(self, operation: Callable[[Database], T]) -> T:
        """Sit out a Postgres outage, rather than drop a result that has been paid for.

        The operation must be safe to repeat: its commit may have landed just as the link broke.
        """
        down_since, pause = None, _FIRST_PAUSE
        while True:
            try:
                return operation(self.worker.fleet.db)
            except DatabaseUnavailable:
                now = time.monotonic()
                down_since = down_since or now
                pressed = self.worker.draining.is_set() or now > self._deadline
                if pressed and now - down_since > self.settings.lease_seconds:
                    raise
            time.sleep(random.uniform(0, pause := min(2 * pause, 1)))

    def atomically(self, operation: Callable[[Transaction], T]) -> T:
        def in_transaction(db: Database) -> T:
            with db.transaction() as tx:
                return operation(tx)

        return self.durably(in_transaction)

    def stored(self, of_run: Callable[[Database, str], list[T]]) -> list[T]:
        first_claim = self.run.epoch == 1
        return [] if first_claim else self.durably(lambda db: of_run(db, self.run.id))
