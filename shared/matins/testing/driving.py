"""Takes a run and its children as far as they go, one claim at a time, with no broker."""

from contextlib import suppress

from matins.db.execution import runs
from matins.db.execution.runs import Run
from matins.db.execution.test_helpers import able_to_move, skip_waits
from matins.maintenance import recovery
from matins.testing.crashes import Crash
from matins_worker.worker import Worker

_MOST_IDLE_PASSES = 200


def drive(worker: Worker, run_id: str) -> Run:
    """Backoffs, deadlines and the time between polls pass at once."""
    app, idle, seen = worker.app, 0, set[str]()
    while ids := able_to_move(app.db, run_id):
        idle = idle + 1 if seen >= set(ids) else 0
        if idle > _MOST_IDLE_PASSES:
            raise AssertionError(
                f"the run is getting nowhere: {runs.get(app.db, ids[-1]).headline}"
            )
        seen.update(ids)
        for id in ids:
            skip_waits(app.db, id)
            recovery.rescue_expired(app)
            recovery.resume_waiting(app)
            with suppress(Crash):
                worker.perform(id)
    return runs.get(app.db, run_id)
