"""The routes that are about the whole fleet."""

from fastapi import APIRouter

from matins.operations import controls, listings
from matins.operations.attention import concerns
from matins.operations.overview import show_fleet
from matins_console.api.jobs import Note
from matins_console.api.wire import Json, Limit
from matins_console.guard import Admin, App

router = APIRouter(tags=["fleet"])


@router.get("/fleet")
def show_processes(app: App) -> Json:
    return Json(show_fleet(app))


@router.get("/attention")
def attention(app: App) -> Json:
    """What needs a person, the most pressing first."""
    return Json(concerns(app, listings.list_jobs(app)))


@router.get("/audit")
def audit(app: App, job: str | None = None, limit: Limit = 50) -> Json:
    return Json(listings.list_actions(app, job, limit))


@router.post("/halt")
def halt(app: App, by: Admin, body: Note | None = None) -> Json:
    return Json(controls.flip(app, "halt", None, note=(body or Note()).note, by=by))


@router.post("/unhalt")
def unhalt(app: App, by: Admin) -> Json:
    return Json(controls.flip(app, "unhalt", None, by=by))
