"""The tasks that put a run back in motion, whatever stopped it."""

from collections.abc import Callable, Iterable
from datetime import timedelta

import structlog

from matins.app_context import AppContext
from matins.db.execution import lanes, leases, lock_queue, runs
from matins.db.execution.runs import Run
from matins.db.workflow import questions
from matins.maintenance.batches import BATCH, isolated
from matins.outcome import Outcome
from matins.runs import approvals
from matins.runs.transitions import release, resume_if_free

log = structlog.get_logger()

# Even a process of its own does not save a worker whose whole container is killed for memory.
_MOST_FREE_LOSSES = 2 * leases.LOSSES_TO_SET_ASIDE

# Longer than a message needs to get from the commit, through the broker, to a claim.
_IN_TRANSIT = timedelta(seconds=2)


def rescue_expired(app: AppContext) -> None:
    """Take runs away from workers that have died, frozen or held on past the time limit."""
    with app.db.index_scans() as tx:
        expired = leases.expired(tx, BATCH)
    rescue(app, expired, fate="stopped renewing its lease")


def rescue(app: AppContext, expired: Iterable[Run], *, fate: str) -> None:
    def take_back(run: Run) -> None:
        leases.note_company(app.db, run)
        try:
            with app.db.transaction() as tx:
                lock_queue.guard(tx, run.job, run.lock_name)
                if not (loss := leases.count_loss(tx, run)):
                    return
                outcome = _after_loss(run, loss, fate)
                ready = release(tx, app, run, outcome, expired=True)
        except leases.LeaseLost:
            return
        app.broker.publish(ready)
        log.warning("lease expired", worker=run.worker, state=outcome.state)

    for_each_run(expired, take_back)


def _after_loss(run: Run, loss: leases.Loss, fate: str) -> Outcome:
    """Its work has stood still since the loss, so there is no backoff."""
    cause = f"worker {run.worker} {fate}."
    if loss.in_company and loss.in_a_row <= _MOST_FREE_LOSSES:
        return Outcome.later(f"The {cause} It had other runs too, so this costs no attempt.")
    return Outcome.retry(
        "worker_lost", f"the {cause}", attempt=run.attempts, of=run.max_attempts, delay=timedelta()
    )


def wake_delayed(app: AppContext) -> None:
    app.broker.publish(lock_queue.take_woken(app.db, BATCH))


def republish_lost(app: AppContext) -> None:
    for lane in lock_queue.unclaimed_lanes(app.db, _IN_TRANSIT):
        if lane not in (known := lanes.names(app.db)):
            if moved := lanes.rehouse(app.db, lane, known):
                log.warning("lane gone", lane=lane, moved=moved)
        elif lost := lock_queue.take_lost(app.db, lane, app.broker.depth(lane), _IN_TRANSIT, BATCH):
            log.warning("messages lost", lane=lane, republished=len(lost))
            app.broker.publish(lost)


def resume_waiting(app: AppContext) -> None:
    """A sweep, so that it cannot matter whether a run parked before or after it was freed."""
    with app.db.index_scans() as tx:
        free = runs.free_to_resume(tx, BATCH)
    for_each_run(free, lambda run: resume_if_free(app, run))


def follow_up_questions(app: AppContext) -> None:
    for question in questions.due(app.db, BATCH):
        with isolated(run=question.root_id):
            approvals.follow_up(app, question)


def for_each_run(batch: Iterable[Run], action: Callable[[Run], None]) -> None:
    for run in batch:
        with isolated(run=run.id, job=run.job, trace_id=run.trace_id):
            action(run)
