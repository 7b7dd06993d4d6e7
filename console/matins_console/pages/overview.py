"""The pages that are about everything: the overview, the fleet and the audit log."""

from fastapi import APIRouter, Response

from matins.db.execution import recent
from matins.db.registry.selection import EVERY, Selector
from matins.db.system import heartbeats
from matins.operations import attention, controls, listings
from matins.operations.overview import absences, show_fleet
from matins_console.pages.request_context import BOTH, SignedIn

router = APIRouter()

STRIP_LENGTH = 30
_MOST_COUNTED = 1000
_ACTIONS_LISTED = 100


@router.get("/")
def overview(ctx: SignedIn) -> Response:
    app = ctx.app
    jobs, alive = listings.list_jobs(app), heartbeats.alive(app.db)
    return ctx.page(
        "overview.html",
        jobs=jobs,
        concerns=attention.concerns(app, jobs),
        alive=alive,
        absences=absences(app, alive, jobs),
        strips=recent.by_job(app.db, [job["name"] for job in jobs], recent.ENDINGS, STRIP_LENGTH),
        tallies=recent.tallies(app.db, attention.LATELY, _MOST_COUNTED),
        most_listed=attention.MOST,
        most_counted=_MOST_COUNTED,
    )


@router.api_route("/fleet", methods=BOTH)
def show_processes(ctx: SignedIn) -> Response:
    app, by, note = ctx.app, ctx.token.name, ctx.form.get("note") or None
    return ctx.act(
        {
            "halt": ("admin", lambda: controls.flip(app, "halt", EVERY, note=note, by=by)),
            "unhalt": ("admin", lambda: controls.flip(app, "unhalt", EVERY, by=by)),
        }
    ) or ctx.page("fleet.html", **show_fleet(app))


@router.get("/audit")
def audit(ctx: SignedIn, job: str = "", before: int | None = None) -> Response:
    actions = listings.list_actions(ctx.app, Selector(job or None), _ACTIONS_LISTED + 1, before)
    return ctx.page(
        "audit.html", actions=actions[:_ACTIONS_LISTED], more=actions[_ACTIONS_LISTED:], job=job
    )
