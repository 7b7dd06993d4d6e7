"""/api/runs"""

from datetime import datetime
from typing import Any

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool

from matins.db.execution import runs
from matins.db.execution.lookups import Search
from matins.operations import files, listings, repair, settling
from matins.operations.times import stretch
from matins.runs import approvals
from matins_console.api.waiting import Wait, waited_for
from matins_console.api.wire import Body, Json, Limit, Selected
from matins_console.guard import Admin, App, Approver
from matins_console.rendering import download

router = APIRouter(prefix="/runs", tags=["runs"])


class Retry(Body):
    afresh: bool = False


class Resolve(Body):
    happened: bool | None = None
    result: Any = None
    write_id: str | None = None


class Reject(Body):
    step: str | None = None
    question: str | None = None
    comment: str | None = None


class Approve(Reject):
    output: Any = None
    choice: int | None = None


@router.get("")
def list_runs(
    app: App,
    selector: Selected,
    verdict: str | None = None,
    key: str | None = None,
    trace_id: str | None = None,
    before: datetime | None = None,
    since: str | None = None,
    until: str | None = None,
    limit: Limit = 20,
) -> Json:
    """Newest first. `verdict` also takes a state, and `since` and `until` an age such as 2h.

    For the next page, give the last `created_at` or, if `verdict` is an ending, `finished_at`.
    """
    search = Search(verdict, key, trace_id, before, *stretch(since, until, app.db.now()))
    return Json(listings.list_runs(app, selector, limit, search))


@router.get("/{run}")
async def show(app: App, run: str, wait: Wait) -> Json:
    if wait:
        await waited_for(app, await run_in_threadpool(runs.find, app.db, run), wait)
    return await run_in_threadpool(lambda: Json(listings.show_run(app, run)))


@router.get("/{run}/files")
def list_files(app: App, run: str) -> Json:
    return Json(files.list_files(app, run))


@router.get("/{run}/files/{file}")
def read_file(app: App, run: str, file: str) -> Response:
    """By its name or its id."""
    return download(*files.read_file(app, run, file))


@router.post("/{run}/retry")
def retry(app: App, by: Admin, run: str, body: Retry | None = None) -> Json:
    afresh = (body or Retry()).afresh
    return Json(listings.brief(app, repair.retry(app, run, afresh=afresh, by=by)))


@router.post("/{run}/cancel")
def cancel(app: App, by: Admin, run: str) -> Json:
    return Json(listings.brief(app, repair.cancel(app, run, by=by)))


@router.post("/{run}/resolve")
def resolve(app: App, by: Admin, run: str, body: Resolve) -> Json:
    return Json(listings.brief(app, settling.resolve(app, run, **body.model_dump(), by=by)))


@router.post("/{run}/approve")
def approve(app: App, by: Approver, run: str, body: Approve | None = None) -> Json:
    given = (body or Approve()).model_dump()
    return Json(listings.brief(app, approvals.answer_run(app, run, approved=True, by=by, **given)))


@router.post("/{run}/reject")
def reject(app: App, by: Approver, run: str, body: Reject | None = None) -> Json:
    given = (body or Reject()).model_dump()
    return Json(listings.brief(app, approvals.answer_run(app, run, approved=False, by=by, **given)))


@router.post("/{run}/pin")
def pin(app: App, by: Admin, run: str) -> Json:
    return Json(listings.brief(app, repair.set_pinned(app, run, True, by=by)))


@router.post("/{run}/unpin")
def unpin(app: App, by: Admin, run: str) -> Json:
    return Json(listings.brief(app, repair.set_pinned(app, run, False, by=by)))
