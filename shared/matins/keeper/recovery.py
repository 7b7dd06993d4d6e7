"""The duties that put a run back in motion, whatever stopped it."""

from collections.abc import Callable, Iterable
from datetime import timedelta

import structlog

from matins.fleet import Fleet
from matins.keeper.batches import BATCH, isolated
from matins.runs.outcome import Outcome
from matins.runs.transitions import release, resume_if_free
from matins.store.execution import lanes, leases, runs, turns
from matins.store.execution.runs import Run
from matins.store.workflow import questions
from matins.workflow import approvals

log = structlog.get_logger()

# Longer than a message needs to get from the commit, through the broker, to a claim.
_IN_TRANSIT = timedelta(seconds=2)


def rescue_expired(fleet: Fleet) -> None:
    """Take runs away from workers that have died, frozen or held on past the time limit."""

    def rescue(run: Run) -> None:
        # It has waited a whole lease already, so there is no backoff.
        outcome = Outcome.retry(
            "worker_lost",
            f"the worker {run.worker} stopped renewing its lease.",
            attempt=run.attempts,
            of=run.max_attempts,
            delay=timedelta(),
        )
        try:
            ready = release(fleet, run, outcome, expired=True)
        except leases.LeaseLost:
            return
        log.warning("lease expired", worker=run.worker, state=outcome.state)
        fleet.broker.publish(ready)

    for_each_run(leases.expired(fleet.db.by_index, BATCH), rescue)


def wake_delayed(fleet: Fleet) -> None:
    fleet.broker.publish(turns.take_woken(fleet.db, BATCH))


def republish_lost(fleet: Fleet) -> None:
    for lane in turns.unclaimed_lanes(fleet.db, _IN_TRANSIT):
        if lane not in (known := lanes.names(fleet.db)):
            log.warning("lane gone", lane=lane, moved=lanes.rehouse(fleet.db, lane, known))
        elif lost := turns.take_lost(fleet.db, lane, fleet.broker.depth(lane), _IN_TRANSIT, BATCH):
            log.warning("messages lost", lane=lane, republished=len(lost))
            fleet.broker.publish(lost)


def resume_waiting(fleet: Fleet) -> None:
    """A sweep, so that it cannot matter whether a run parked before or after it was freed."""
    for_each_run(
        runs.free_to_resume(fleet.db.by_index, BATCH), lambda run: resume_if_free(fleet, run)
    )


def follow_up_questions(fleet: Fleet) -> None:
    for question in questions.due(fleet.db, BATCH):
        with isolated(run=question.root_id):
            approvals.follow_up(fleet, question)


def for_each_run(batch: Iterable[Run], action: Callable[[Run], None]) -> None:
    for run in batch:
        with isolated(run=run.id, job=run.job, trace_id=run.trace_id):
            action(run)
