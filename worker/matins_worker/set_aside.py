"""Executes a run that has lost two workers in a process of its own, so that it kills no third."""

import os
import signal
import sys
import threading
import time
from datetime import timedelta
from multiprocessing.connection import Connection, Pipe

import structlog

from matins.app_context import AppContext
from matins.db.execution import events
from matins.db.execution.leases import TIME_TO_FINISH, Claimed
from matins.db.execution.runs import Ready
from matins.outcome import Outcome
from matins.processes import Child
from matins.runs.transitions import release_alone
from matins_worker.claim import Claim, Stop

log = structlog.get_logger()

_AT_ONCE = 2  # Each takes about as much memory as an idle worker.
_LOOK_EVERY_SECONDS = 0.1
_WAIT_FOR_ROOM = timedelta(seconds=2)


class SetAside:
    """The worker keeps the run's lease and lock. `alone.py` is the other end."""

    def __init__(self, app: AppContext, draining: threading.Event) -> None:
        self._app = app
        self._draining = draining
        self._room = threading.Semaphore(_AT_ONCE)

    def execute(self, run: Claimed, asked_at: float) -> list[Ready]:
        if not self._room.acquire(blocking=False):
            waiting = Outcome.later(
                "Set aside, and waiting for a process of its own.", _WAIT_FOR_ROOM
            )
            release_alone(self._app, run, waiting)
            return []
        try:
            return self._execute(Claim(self._app, run, asked_at, self._draining))
        except Stop as stop:
            release_alone(self._app, run, stop.outcome)
            return []
        finally:
            self._room.release()

    def _execute(self, claim: Claim) -> list[Ready]:
        run, settings = claim.run, self._app.settings
        log.warning("run set aside", workers_lost=run.losses)
        note = f"It has lost {run.losses} workers, so it executes in a process of its own."
        claim.query(lambda db: events.add(db, run.id, "set_aside", run.worker, note))
        ours, theirs = Pipe()
        with theirs:
            child = Child(
                [sys.executable, "-Pm", f"{__package__}.alone", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env=os.environ | settings.environment(),
                own_session=False,
            )
        try:
            ours.send((run, claim.asked_at, structlog.contextvars.get_contextvars()))
            answer = self._await_answer(claim, ours)
        except (EOFError, ConnectionError):
            raise Stop(self._after_death(run, child.kill())) from None
        finally:
            ours.close()
            child.kill()
        if isinstance(answer, BaseException):
            raise answer
        return answer

    def _await_answer(self, claim: Claim, connection: Connection) -> list[Ready] | BaseException:
        # After the run's own deadline, and before the lease ends.
        give_up_at = claim.asked_at + (claim.run.time_left + TIME_TO_FINISH / 2).total_seconds()
        told = False
        while not connection.poll(_LOOK_EVERY_SECONDS):
            if time.monotonic() > give_up_at:
                claim.check_time()
            if self._draining.is_set() and not told:
                connection.send("drain")
                told = True
        answer: list[Ready] | BaseException = connection.recv()
        return answer

    def _after_death(self, run: Claimed, status: int) -> Outcome:
        """It costs only an attempt, since this death too may be none of the run's doing."""
        if self._draining.is_set():
            return Outcome.later("Handed back by a worker that is shutting down.")
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return Outcome.retry(
            "set_aside",
            "two workers died while they had this run, and then a process that had no other "
            f"({how}). Look at what follows its last step.",
            attempt=run.attempts,
            of=run.max_attempts,
        )
