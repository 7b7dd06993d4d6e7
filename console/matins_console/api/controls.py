"""What can be done to /api/jobs/JOB, with all its instances, and alike to /api/tags/TAG."""

import time
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from matins.app_context import AppContext
from matins.db.execution.runs import Run
from matins.db.registry.selection import Selector
from matins.operations import backfill as backfills
from matins.operations import controls, findings, listings
from matins_console.api.findings import Mute
from matins_console.api.waiting import Wait, waited_for
from matins_console.api.wire import Body, Json
from matins_console.guard import Admin, App

Tags = Annotated[list[str] | None, Query(alias="tag")]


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


def _of_job(job: str, tags: Tags = None) -> Selector:
    return Selector(job, tags or ())


def _of_tag(name: str, tags: Tags = None) -> Selector:
    return Selector(None, [name, *(tags or ())])


def _routes(router: APIRouter, select: Callable[..., Selector]) -> APIRouter:
    chosen = Depends(select)

    @router.post("/run")
    async def run(
        app: App,
        by: Admin,
        wait: Wait,
        selector: Selector = chosen,
        body: Fire | None = None,
        one: Annotated[bool, Query(description="Refuse a job that has instances.")] = False,
        traceparent: Annotated[str | None, Header()] = None,
    ) -> Json:
        """One job gives its run, and several a list. Times are ISO, and in the job's zone unless
        they have an offset.
        """
        given = (body or Fire()).model_dump() | {"traceparent": traceparent, "by": by}
        one = (one and not selector.tags) or await run_in_threadpool(
            controls.is_one_job, app.db, selector
        )
        fired = await run_in_threadpool(_fire, app, selector, one, given)
        until = time.monotonic() + wait
        fired = [await waited_for(app, each, until - time.monotonic()) for each in fired]
        listed = await run_in_threadpool(listings.briefs, app, fired)
        return await run_in_threadpool(Json, listed[0] if one else listed)

    @router.post("/backfill")
    def backfill(app: App, by: Admin, body: Backfill, selector: Selector = chosen) -> Json:
        plans = backfills.plan_backfills(app, selector, body.start, body.end)
        return Json(listings.briefs(app, [*filter(None, backfills.backfill(app, plans, by=by))]))

    @router.post("/mute")
    def mute(app: App, by: Admin, body: Mute, selector: Selector = chosen) -> Json:
        return Json(findings.mute(app, selector, body.duration, by=by))

    @router.post("/unmute")
    def unmute(app: App, by: Admin, selector: Selector = chosen) -> Json:
        return Json(findings.unmute(app, selector, by=by))

    @router.post("/pause")
    def pause(app: App, by: Admin, selector: Selector = chosen, body: Pause | None = None) -> Json:
        """With `for` or `until`, it resumes by itself."""
        body = body or Pause()
        until = controls.end_of_pause(app, selector, body.duration, body.until)
        return Json(controls.flip(app, "pause", selector, note=body.note, until=until, by=by))

    @router.post("/{switch}")
    def switch(
        app: App,
        by: Admin,
        switch: controls.Flip,
        selector: Selector = chosen,
        body: Note | None = None,
    ) -> Json:
        return Json(controls.flip(app, switch, selector, note=(body or Note()).note, by=by))

    return router


def _fire(app: AppContext, selector: Selector, one: bool, given: dict[str, Any]) -> list[Run]:
    jobs = [str(selector.job)] if one else controls.to_fire(app.db, selector)
    return [controls.fire_by_hand(app, job, **given) for job in jobs]


router = APIRouter()
router.include_router(_routes(APIRouter(prefix="/jobs/{job}", tags=["jobs"]), _of_job))
router.include_router(_routes(APIRouter(prefix="/tags/{name}", tags=["tags"]), _of_tag))
