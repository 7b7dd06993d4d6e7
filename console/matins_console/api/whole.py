"""The routes that are about the whole fleet."""

from fastapi import APIRouter

from matins.reports import listings
from matins.reports.attention import concerns
from matins.reports.overview import show_fleet
from matins.runs import controls
from matins_console.api.jobs import Note
from matins_console.api.wire import Json, Limit
from matins_console.guard import Admin, TheFleet

router = APIRouter(tags=["fleet"])


@router.get("/fleet")
def fleet(fleet: TheFleet) -> Json:
    return Json(show_fleet(fleet))


@router.get("/attention")
def attention(fleet: TheFleet) -> Json:
    """What needs a person, the most pressing first."""
    return Json(concerns(fleet, listings.list_jobs(fleet)))


@router.get("/audit")
def audit(fleet: TheFleet, job: str | None = None, limit: Limit = 50) -> Json:
    return Json(listings.list_actions(fleet, job, limit))


@router.post("/halt")
def halt(fleet: TheFleet, by: Admin, body: Note | None = None) -> Json:
    return Json(controls.flip(fleet, "halt", None, note=(body or Note()).note, by=by))


@router.post("/unhalt")
def unhalt(fleet: TheFleet, by: Admin) -> Json:
    return Json(controls.flip(fleet, "unhalt", None, by=by))
