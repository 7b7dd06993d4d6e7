"""/api/jobs"""

from typing import Any

from fastapi import APIRouter

from matins.operations import listings, memory
from matins.operations.revisions import drafts, edits, versions
from matins.operations.revisions.drafts import StepFields, Timetable
from matins.operations.revisions.edits import Draft
from matins_console.api.wire import Body, Json, Selected
from matins_console.guard import Admin, App

router = APIRouter(prefix="/jobs", tags=["jobs"])


class Rollback(Body):
    version: int | None = None


@router.get("")
def list_jobs(app: App, selector: Selected) -> Json:
    return Json(listings.list_jobs(app, selector))


@router.get("/{job}/versions")
def list_versions(app: App, job: str) -> Json:
    return Json(versions.listed(app, job))


@router.get("/{job}/diff")
def compare_versions(app: App, job: str, old: int, new: int | None = None) -> Json:
    return Json({"diff": versions.compare(app, job, old, new)})


@router.get("/{job}/source")
def read_source(app: App, job: str) -> Json:
    return Json(edits.draft_of(app, job))


@router.put("/{job}/source")
def edit_source(app: App, by: Admin, job: str, draft: Draft) -> Json:
    """Stores a version, unless another has been stored since `base`."""
    return Json(edits.save(app, job, draft, by=by))


@router.patch("/{job}/steps/{step}")
def edit_step(app: App, by: Admin, job: str, step: str, fields: StepFields) -> Json:
    draft = drafts.change_step(edits.draft_of(app, job), step, fields)
    return Json(edits.save(app, job, draft, by=by))


@router.put("/{job}/schedule")
def edit_schedule(app: App, by: Admin, job: str, timetable: Timetable) -> Json:
    draft = drafts.change_timetable(edits.draft_of(app, job), timetable)
    return Json(edits.save(app, job, draft, by=by))


@router.get("/{job}/memory")
def read_memory(app: App, job: str) -> Json:
    return Json(memory.read_memory(app, job).value)


@router.put("/{job}/memory")
def set_memory(app: App, by: Admin, job: str, value: dict[str, Any]) -> Json:
    """An empty object resets it."""
    memory.set_memory(app, job, value or None, by=by)
    return read_memory(app, job)


@router.post("/{job}/rollback")
def rollback(app: App, by: Admin, job: str, body: Rollback | None = None) -> Json:
    return Json(versions.rollback(app, job, (body or Rollback()).version, by=by))
