"""The routes that are about the whole fleet."""

from fastapi import APIRouter

from matins.db.registry.selection import EVERY
from matins.operations import controls, listings, messages, spend
from matins.operations.attention import concerns
from matins.operations.overview import show_fleet
from matins_console.api.controls import Note
from matins_console.api.wire import Json, Limit, Selected
from matins_console.guard import Admin, App

router = APIRouter(tags=["fleet"])


@router.get("/fleet")
def show_processes(app: App) -> Json:
    return Json(show_fleet(app))


@router.get("/attention")
def attention(app: App) -> Json:
    """What needs a person, the most pressing first."""
    return Json(concerns(app))


@router.get("/audit")
def audit(app: App, selector: Selected, limit: Limit = 50) -> Json:
    return Json(listings.list_actions(app, selector, limit))


@router.get("/spend")
def show_spend(
    app: App,
    selector: Selected,
    by: str = "job",
    since: str | None = None,
    until: str | None = None,
) -> Json:
    """`by` is some of job, file, tag, model and day, with commas between. Days are in UTC."""
    return Json(spend.report(app, selector, by, spend.days_of(app, since, until)))


@router.post("/channels/{channel}/resend")
def resend(app: App, by: Admin, channel: str) -> Json:
    return Json({"channel": channel, "messages": messages.resend(app, channel, by=by)})


@router.post("/halt")
def halt(app: App, by: Admin, body: Note | None = None) -> Json:
    return Json(controls.flip(app, "halt", EVERY, note=(body or Note()).note, by=by))


@router.post("/unhalt")
def unhalt(app: App, by: Admin) -> Json:
    return Json(controls.flip(app, "unhalt", EVERY, by=by))
