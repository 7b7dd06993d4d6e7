"""Runs and jobs in their public JSON form."""

from typing import Any

from matins.fleet import Fleet
from matins.store.execution import events, runs, steps, writes
from matins.store.execution.runs import Run
from matins.store.register import jobs

Report = dict[str, Any]

_RUN_FIELDS = (
    *("id", "job", "version", "key", "trigger", "slot", "state", "verdict", "reason", "headline"),
    *("attempts", "tokens", "trace_id", "created_at", "started_at", "finished_at"),
    *("lane", "firings", "missed_slots"),
)
_WRITE_FIELDS = (
    *("id", "run_id", "position", "skill", "arguments", "key", "policy", "state", "in_flight"),
    *("result", "error", "created_at"),
)


def briefs(fleet: Fleet, found: list[Run]) -> list[Report]:
    unknown = {w.run_id: w.skill for w in writes.unknown(fleet.db, [run.id for run in found])}
    return [_pick(run, _RUN_FIELDS) | {"unknown_write": unknown.get(run.id)} for run in found]


def list_runs(fleet: Fleet, job: str | None, limit: int) -> list[Report]:
    if job:
        jobs.require_known(fleet.db, job)
    return briefs(fleet, runs.newest(fleet.db, job, limit))


def show_run(fleet: Fleet, run_id: str) -> Report:
    db = fleet.db
    run = runs.find(db, run_id)
    intents = {write.id: write for write in writes.of_run(db, run.id)}
    if run.waits_for:
        intents[run.waits_for] = writes.get(db, run.waits_for)
    return (
        briefs(fleet, [run])[0]
        | _pick(run, ("details", "input", "worker", "catalogue"))
        | {
            "steps": [vars(step) for step in steps.of_run(db, run.id)],
            "writes": [_pick(write, _WRITE_FIELDS) for write in intents.values()],
            "events": [vars(event) for event in events.of_run(db, run.id)],
            "notifications": [],
        }
    )


def list_jobs(fleet: Fleet) -> list[Report]:
    return [
        {"name": job.name, "owner": job.spec.get("owner"), "review_by": job.spec.get("review_by")}
        | {name: value for name, value in vars(job).items() if name != "spec"}
        for job in jobs.summaries(fleet.db)
    ]


def _pick(row: object, names: tuple[str, ...]) -> Report:
    return {name: getattr(row, name) for name in names}
