"""/api/runs"""

from datetime import datetime
from typing import Any

from fastapi import APIRouter

from matins.reports import listings
from matins.runs import repair
from matins.store.execution.lookups import Search
from matins.workflow import approvals
from matins_console.api.wire import Body, Json, Limit
from matins_console.guard import Admin, Approver, TheFleet

router = APIRouter(prefix="/runs", tags=["runs"])


class Retry(Body):
    afresh: bool = False


class Resolve(Body):
    happened: bool
    result: Any = None
    write_id: str | None = None


class Reject(Body):
    step: str | None = None
    comment: str | None = None


class Approve(Reject):
    output: Any = None
    choice: int | None = None


@router.get("")
def list_runs(
    fleet: TheFleet,
    job: str | None = None,
    verdict: str | None = None,
    key: str | None = None,
    trace_id: str | None = None,
    before: datetime | None = None,
    limit: Limit = 20,
) -> Json:
    """Newest first. `verdict` also takes a state.

    For the next page, give the last `created_at` or, if `verdict` is an ending, `finished_at`.
    """
    return Json(listings.list_runs(fleet, job, limit, Search(verdict, key, trace_id, before)))


@router.get("/{run}")
def show(fleet: TheFleet, run: str) -> Json:
    return Json(listings.show_run(fleet, run))


@router.post("/{run}/retry")
def retry(fleet: TheFleet, by: Admin, run: str, body: Retry | None = None) -> Json:
    afresh = (body or Retry()).afresh
    return Json(listings.brief(fleet, repair.retry(fleet, run, afresh=afresh, by=by)))


@router.post("/{run}/cancel")
def cancel(fleet: TheFleet, by: Admin, run: str) -> Json:
    return Json(listings.brief(fleet, repair.cancel(fleet, run, by=by)))


@router.post("/{run}/resolve")
def resolve(fleet: TheFleet, by: Admin, run: str, body: Resolve) -> Json:
    return Json(listings.brief(fleet, repair.resolve(fleet, run, **body.model_dump(), by=by)))


@router.post("/{run}/approve")
def approve(fleet: TheFleet, by: Approver, run: str, body: Approve | None = None) -> Json:
    given = (body or Approve()).model_dump()
    return Json(
        listings.brief(fleet, approvals.answer_run(fleet, run, approved=True, by=by, **given))
    )


@router.post("/{run}/reject")
def reject(fleet: TheFleet, by: Approver, run: str, body: Reject | None = None) -> Json:
    given = (body or Reject()).model_dump()
    return Json(
        listings.brief(fleet, approvals.answer_run(fleet, run, approved=False, by=by, **given))
    )


@router.post("/{run}/pin")
def pin(fleet: TheFleet, by: Admin, run: str) -> Json:
    return Json(listings.brief(fleet, repair.set_pinned(fleet, run, True, by=by)))


@router.post("/{run}/unpin")
def unpin(fleet: TheFleet, by: Admin, run: str) -> Json:
    return Json(listings.brief(fleet, repair.set_pinned(fleet, run, False, by=by)))
