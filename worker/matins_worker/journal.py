"""A run's journal: it gives back a recorded step, or records a new one, and it ends the claim.

It commits once between outside effects. A result waits in memory for whatever must be durable
before the next effect (a hold on the budget, a write's intent, the verdict) and goes in with that.

A read calls `checkpoint` first. A write (`tools/writing.py`) puts its intent in with
`commit_if_free`, is made, and gives its result to `settle`. A run is free to make a call unless it
is halted, cancelled or out of time, or its worker is shutting down.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import structlog

from matins.db.database import Database, Sql, Transaction
from matins.db.execution import leases, lock_queue, steps, writes
from matins.db.execution.leases import LeaseLost
from matins.db.execution.runs import Ready
from matins.db.execution.spend import Account, Amount
from matins.db.execution.steps import NewStep, Step, in_call_order
from matins.db.execution.writes import Write
from matins.errors import DatabaseUnavailable
from matins.outcome import Outcome
from matins.runs.transitions import release
from matins_worker.activity import Activity
from matins_worker.claim import Claim

log = structlog.get_logger()
T = TypeVar("T")

# A result waits no longer than this for its commit to begin, whatever holds the run up.
LONGEST_DELAY = 0.2
# For this long, what Postgres last said of the run is as good as asking again.
_FRESH_SECONDS = 0.25


def current_position() -> str:
    """Of the step that this thread is performing."""
    return str(structlog.contextvars.get_contextvars().get("position", ""))


class Journal:
    """Threads that work side by side for one run may share it."""

    def __init__(self, claim: Claim) -> None:
        self._claim = claim
        run = claim.run
        # Starting afresh gives the run new positions, beside the old ones.
        self._prefix = f"round{run.first_retry}:" if run.first_retry else ""
        self._steps = {step.position: step for step in self.stored(steps.of_run)}
        # The writes that earlier claims began.
        self.intents = {write.position: write for write in self.stored(writes.of_run)}
        # Each write's arguments as they were given. Its step has them with the defaults filled in.
        self.given = {position: write.arguments for position, write in self.intents.items()}
        self._state, self._asked_at = run.live_state, claim.asked_at
        self._lock = threading.RLock()
        # Whether the verdict may have ids of items to commit. Most runs can skip looking.
        self.handles_items = run.epoch > 1
        self.has_reused = bool(run.reused)
        self.activity = Activity(claim, self.defer)

        # What the next commit stores.
        self.account = self._saved_account = Account(Amount(), Amount(), Amount())
        self.catalogue: str | None = None
        self._new_steps: list[Step] = []
        self._changes: list[Callable[[Sql], object]] = []
        self._write_result: Callable[[Sql], object] | None = None
        self._waiting_since: float | None = None

    def position(self, scope: str, part: object) -> str:
        return f"{self._prefix}{scope}/{part}"

    def is_current(self, position: str) -> bool:
        return position.startswith(self._prefix)

    def get(self, position: str) -> Step | None:
        return self._steps.get(position)

    def steps(self) -> list[Step]:
        """Since the run last started afresh."""
        return [step for step in self._all_steps() if self.is_current(step.position)]

    def evidence(self, scope: str | None = None) -> list[Step]:
        """What a verdict rests on: its calls, and its writes from before a fresh start."""
        kept = (s for s in self._all_steps() if s.kind == "write" or self.is_current(s.position))
        return [s for s in kept if not scope or s.position.split(":")[-1].startswith(f"{scope}/")]

    def _all_steps(self) -> list[Step]:
        return in_call_order(self._steps.copy().values())

    def stored(self, of_run: Callable[[Database, str], list[T]]) -> list[T]:
        """What earlier claims left."""
        run = self._claim.run
        return [] if run.epoch == 1 else self._claim.query(lambda db: of_run(db, run.id))

    def query(self, operation: Callable[[Database], T]) -> T:
        """Read what other runs have stored."""
        return self._claim.query(operation)

    def step(self, position: str, perform: Callable[[], NewStep]) -> Step:
        """The step recorded at this position. It is performed only if there is none.

        Before any outside effect, `perform` must call `checkpoint` or `commit_if_free`.
        """
        if recorded := self.get(position):
            return recorded
        claim, run = self._claim, self._claim.run
        claim.stop_unless_free(self._state)
        with structlog.contextvars.bound_contextvars(position=position):
            started_at, new = claim.now(), perform()
        who: dict[str, Any] = {"attempt": run.attempts, "retry": run.retry, "worker": run.worker}
        step = Step(
            **vars(new), **who, position=position, started_at=started_at, finished_at=claim.now()
        )
        with self._lock:
            self._steps[position] = step
            self._new_steps.append(step)
            self._waiting_since = self._waiting_since or time.monotonic()
        return step

    def defer(self, change: Callable[[Sql], object]) -> None:
        """Make a change as part of the next commit."""
        with self._lock:
            self._changes.append(change)

    def settle(self, write: Write, state: writes.State, result: Any, error: str | None) -> None:
        """The next commit stores this even if the run has been taken over: it is still true."""
        with self._lock:
            self._write_result = lambda sql: writes.report(sql, write, state, result, error)
            self._waiting_since = self._waiting_since or time.monotonic()

    @contextmanager
    def keeping_write_result(self) -> Iterator[None]:
        """If the run is given up in an outage, its last write's result still gets its own tries."""
        try:
            yield
        except DatabaseUnavailable:
            if self._write_result:
                self.flush()
            raise

    def checkpoint(self) -> None:
        """Commit what is waiting, and stop the run unless it may make another call."""
        with self._lock:
            if self._has_news:
                self.flush()
        self.stop_unless_free()

    def stop_unless_free(self) -> None:
        if time.monotonic() - self._asked_at > _FRESH_SECONDS:
            self.flush()
        self._claim.stop_unless_free(self._state)

    def flush(self) -> None:
        with self._lock:
            self._claim.query(self._flush, outlasts_lease=bool(self._write_result))

    @property
    def is_late(self) -> bool:
        since = self._waiting_since
        return since is not None and time.monotonic() - since > LONGEST_DELAY / 2

    def try_flush(self) -> None:
        """From another thread, while the run's own waits for something."""
        if self._lock.acquire(blocking=False):
            try:
                if self._waiting_since:
                    self._flush(self._claim.app.db)
            finally:
                self._lock.release()

    def commit(
        self, change: Callable[[Transaction, str], T], *, lock_name_first: bool = False
    ) -> T:
        """Make a change, and store all that is waiting, in one fenced transaction.

        `change` is given the run's state. If it raises, what was waiting waits on, so a refused
        hold or intent loses no result. A change of state needs `lock_name_first`.
        """
        with self._lock:
            if self._waiting_since:
                try:
                    return self._transact(change, lock_name_first, LONGEST_DELAY)
                except DatabaseUnavailable as error:  # The results must not wait with the change.
                    log.warning("statement will be retried", tries=1, error=str(error))
                    self.flush()
            # The run's row is locked meanwhile, and the watchdog has to get at it between tries.
            patience = 0 if lock_name_first else self._claim.app.settings.lease_seconds / 6
            return self._claim.query(lambda _: self._transact(change, lock_name_first, patience))

    def commit_if_free(self, change: Callable[[Transaction], T]) -> T:
        """The same, but it stops the run instead unless that may make another call."""

        def if_free(tx: Transaction, state: str) -> T:
            self._claim.stop_unless_free(state)
            return change(tx)

        return self.commit(if_free)

    def finish(self, outcome: Outcome) -> list[Ready]:
        """End the claim. Returns the runs that now need a message."""
        claim = self._claim
        with self._lock:
            try:
                return self.commit(
                    lambda tx, _: release(tx, claim.app, claim.run, outcome), lock_name_first=True
                )
            except DatabaseUnavailable:
                raise
            except Exception:
                self.flush()  # The results may well be sound.
                raise

    @property
    def _has_news(self) -> bool:
        return bool(self._waiting_since or self._changes) or self.account != self._saved_account

    def _flush(self, db: Database) -> None:
        if self._write_result or self._changes or len(self._new_steps) > 1:
            self._transact(lambda *_: None, lock_name_first=False)
        else:  # One statement needs no transaction around it.
            account = self.account
            self._committed(self._store(db, account), account)

    def _transact(
        self,
        change: Callable[[Transaction, str], T],
        lock_name_first: bool,
        lock_timeout: float = 0,
    ) -> T:
        run, account = self._claim.run, self.account
        with self._claim.app.db.transaction(lock_timeout=round(lock_timeout * 1000)) as tx:
            if lock_name_first:
                lock_queue.guard(tx, run.job, run.lock_name)
            if state := self._store(tx, account):
                result = change(tx, state)
                if self.account != account:  # The change has made a hold smaller.
                    steps.save(tx, run, account := self.account, self.catalogue)
        self._committed(state, account)
        return result

    def _store(self, sql: Sql, account: Account) -> str | None:
        """The run's state, or None if the claim is over."""
        run, asked_at = self._claim.run, time.monotonic()
        if self._new_steps:
            for step in self._new_steps:
                state = steps.save(sql, run, account, self.catalogue, step)
        elif account != self._saved_account or self.catalogue:
            state = steps.save(sql, run, account, self.catalogue)
        else:
            state = leases.state_of(sql, run)
        for change in self._changes if state else ():
            change(sql)
        if self._write_result:
            self._write_result(sql)
        self._state, self._asked_at = state or self._state, asked_at if state else -math.inf
        return state

    def _committed(self, state: str | None, account: Account) -> None:
        recorded, self._new_steps = self._new_steps, []
        self._changes, self._write_result, self._waiting_since = [], None, None
        self._saved_account, self.catalogue = account, None
        if state is None:
            raise LeaseLost
        for step in recorded:
            names = {name: getattr(step, name) for name in ("position", "kind", "name", "status")}
            log.info("step recorded", **names)
