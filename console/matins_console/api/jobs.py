"""/api/jobs"""

from typing import Any

from fastapi import APIRouter

from matins.reports import listings
from matins.revisions import drafts, edits, versions
from matins.revisions.drafts import StepFields, Timetable
from matins.revisions.edits import Draft
from matins.runs import backfill as backfills
from matins.runs import controls, memory
from matins_console.api.wire import Body, Json
from matins_console.guard import Admin, TheFleet

router = APIRouter(prefix="/jobs", tags=["jobs"])


class Fire(Body):
    input: Any = None
    key: str | None = None
    slot: str | None = None
    at: str | None = None


class Backfill(Body):
    start: str
    end: str


class Note(Body):
    note: str | None = None


class Rollback(Body):
    version: int | None = None


@router.get("")
def list_jobs(fleet: TheFleet) -> Json:
    return Json(listings.list_jobs(fleet))


@router.get("/{job}/versions")
def list_versions(fleet: TheFleet, job: str) -> Json:
    return Json(versions.listed(fleet, job))


@router.get("/{job}/diff")
def compare_versions(fleet: TheFleet, job: str, old: int, new: int | None = None) -> Json:
    return Json({"diff": versions.compare(fleet, job, old, new)})


@router.get("/{job}/source")
def read_source(fleet: TheFleet, job: str) -> Json:
    return Json(edits.draft_of(fleet, job))


@router.put("/{job}/source")
def edit_source(fleet: TheFleet, by: Admin, job: str, draft: Draft) -> Json:
    """Stores a version, unless another has been stored since `base`."""
    return Json(edits.save(fleet, job, draft, by=by))


@router.patch("/{job}/steps/{step}")
def edit_step(fleet: TheFleet, by: Admin, job: str, step: str, fields: StepFields) -> Json:
    draft = drafts.change_step(edits.draft_of(fleet, job), step, fields)
    return Json(edits.save(fleet, job, draft, by=by))


@router.put("/{job}/schedule")
def edit_schedule(fleet: TheFleet, by: Admin, job: str, timetable: Timetable) -> Json:
    draft = drafts.change_timetable(edits.draft_of(fleet, job), timetable)
    return Json(edits.save(fleet, job, draft, by=by))


@router.get("/{job}/memory")
def read_memory(fleet: TheFleet, job: str) -> Json:
    return Json(memory.read_memory(fleet, job).value)


@router.put("/{job}/memory")
def set_memory(fleet: TheFleet, by: Admin, job: str, value: dict[str, Any]) -> Json:
    """An empty object resets it."""
    memory.set_memory(fleet, job, value or None, by=by)
    return read_memory(fleet, job)


@router.post("/{job}/run")
def run(fleet: TheFleet, by: Admin, job: str, body: Fire | None = None) -> Json:
    """Times are ISO, and in the job's zone unless they have an offset."""
    fired = controls.fire_by_hand(fleet, job, **(body or Fire()).model_dump(), by=by)
    return Json(listings.brief(fleet, fired))


@router.post("/{job}/backfill")
def backfill(fleet: TheFleet, by: Admin, job: str, body: Backfill) -> Json:
    plan = backfills.plan_backfill(fleet, job, body.start, body.end)
    return Json(listings.briefs(fleet, backfills.backfill(fleet, plan, by=by)))


@router.post("/{job}/rollback")
def rollback(fleet: TheFleet, by: Admin, job: str, body: Rollback | None = None) -> Json:
    return Json(versions.rollback(fleet, job, (body or Rollback()).version, by=by))


@router.post("/{job}/{switch}")
def switch(
    fleet: TheFleet, by: Admin, job: str, switch: controls.Flip, body: Note | None = None
) -> Json:
    return Json(controls.flip(fleet, switch, job, note=(body or Note()).note, by=by))
