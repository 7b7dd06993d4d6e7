"""The pages that are about everything: the overview, the fleet and the audit log."""

from fastapi import APIRouter, Response

from matins.reports import attention, listings
from matins.reports.overview import absences, show_fleet
from matins.runs import controls
from matins.store.execution import recent
from matins.store.upkeep import heartbeats
from matins_console.pages.visits import BOTH, AVisit

router = APIRouter()

STRIP_LENGTH = 30
_MOST_COUNTED = 1000
_ACTIONS_LISTED = 100


@router.get("/")
def overview(visit: AVisit) -> Response:
    fleet = visit.fleet
    jobs, alive = listings.list_jobs(fleet), heartbeats.alive(fleet.db)
    return visit.page(
        "overview.html",
        jobs=jobs,
        concerns=attention.concerns(fleet, jobs),
        alive=alive,
        absences=absences(fleet, alive, jobs),
        strips=recent.by_job(fleet.db, [job["name"] for job in jobs], recent.ENDINGS, STRIP_LENGTH),
        tallies=recent.tallies(fleet.db, attention.LATELY, _MOST_COUNTED),
        most_listed=attention.MOST,
        most_counted=_MOST_COUNTED,
    )


@router.api_route("/fleet", methods=BOTH)
def fleet(visit: AVisit) -> Response:
    fleet, by, note = visit.fleet, visit.token.name, visit.form.get("note") or None
    return visit.act(
        {
            "halt": ("admin", lambda: controls.flip(fleet, "halt", None, note=note, by=by)),
            "unhalt": ("admin", lambda: controls.flip(fleet, "unhalt", None, by=by)),
        }
    ) or visit.page("fleet.html", **show_fleet(fleet))


@router.get("/audit")
def audit(visit: AVisit, job: str = "", before: int | None = None) -> Response:
    actions = listings.list_actions(visit.fleet, job or None, _ACTIONS_LISTED + 1, before)
    return visit.page(
        "audit.html", actions=actions[:_ACTIONS_LISTED], more=actions[_ACTIONS_LISTED:], job=job
    )
