"""Takes a run and its children as far as they go, one claim at a time, with no broker."""

from contextlib import suppress

from matins.keeper import recovery
from matins.store.execution import runs
from matins.store.execution.runs import Run
from matins.store.execution.shortcuts import able_to_move, skip_waits
from matins.testing.crashes import Crash
from matins_worker.worker import Worker

_MOST_ROUNDS = 200


def drive(worker: Worker, run_id: str) -> Run:
    """Backoffs, deadlines and the time between polls pass at once."""
    fleet, idle, seen = worker.fleet, 0, set[str]()
    while ids := able_to_move(fleet.db, run_id):
        idle = idle + 1 if seen >= set(ids) else 0
        if idle > _MOST_ROUNDS:
            raise AssertionError(
                f"the run is getting nowhere: {runs.get(fleet.db, ids[-1]).headline}"
            )
        seen.update(ids)
        for id in ids:
            skip_waits(fleet.db, id)
            recovery.rescue_expired(fleet)
            recovery.resume_waiting(fleet)
            with suppress(Crash):
                worker.perform(id)
    return runs.get(fleet.db, run_id)
