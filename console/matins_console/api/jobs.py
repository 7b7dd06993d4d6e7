"""/api/jobs"""

from typing import Any

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from matins.operations import backfill as backfills
from matins.operations import controls, findings, listings, memory
from matins.operations.revisions import drafts, edits, versions
from matins.operations.revisions.drafts import StepFields, Timetable
from matins.operations.revisions.edits import Draft
from matins_console.api.findings import Mute
from matins_console.api.waiting import Wait, waited_for
from matins_console.api.wire import Body, Json
from matins_console.guard import Admin, App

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


class Pause(Note):
    duration: str | None = Field(default=None, alias="for")
    until: str | None = None


class Rollback(Body):
    version: int | None = None


@router.get("")
def list_jobs(app: App) -> Json:
    return Json(listings.list_jobs(app))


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


@router.post("/{job}/run")
async def run(app: App, by: Admin, job: str, wait: Wait, body: Fire | None = None) -> Json:
    """Times are ISO, and in the job's zone unless they have an offset."""
    given = (body or Fire()).model_dump()
    fired = await run_in_threadpool(controls.fire_by_hand, app, job, **given, by=by)
    fired = await waited_for(app, fired, wait)
    return await run_in_threadpool(lambda: Json(listings.brief(app, fired)))


@router.post("/{job}/backfill")
def backfill(app: App, by: Admin, job: str, body: Backfill) -> Json:
    plan = backfills.plan_backfill(app, job, body.start, body.end)
    return Json(listings.briefs(app, backfills.backfill(app, plan, by=by)))


@router.post("/{job}/rollback")
def rollback(app: App, by: Admin, job: str, body: Rollback | None = None) -> Json:
    return Json(versions.rollback(app, job, (body or Rollback()).version, by=by))


@router.post("/{job}/mute")
def mute(app: App, by: Admin, job: str, body: Mute) -> Json:
    return Json(findings.mute(app, job, body.duration, by=by))


@router.post("/{job}/unmute")
def unmute(app: App, by: Admin, job: str) -> Json:
    return Json(findings.unmute(app, job, by=by))


@router.post("/{job}/pause")
def pause(app: App, by: Admin, job: str, body: Pause | None = None) -> Json:
    """With `for` or `until`, it resumes by itself."""
    body = body or Pause()
    until = controls.end_of_pause(app, job, body.duration, body.until)
    return Json(controls.flip(app, "pause", job, note=body.note, until=until, by=by))


@router.post("/{job}/{switch}")
def switch(app: App, by: Admin, job: str, switch: controls.Flip, body: Note | None = None) -> Json:
    return Json(controls.flip(app, switch, job, note=(body or Note()).note, by=by))
