"""One job: its graph, its runs and its versions."""

from functools import partial
from typing import get_args

from fastapi import APIRouter, Response

from matins.db.execution import recent
from matins.db.registry import jobs, switches
from matins.db.registry.selection import Selector
from matins.operations import controls, listings
from matins.operations.revisions import versions
from matins_console.bodies import json_field, number_field
from matins_console.drawings import graph
from matins_console.pages.overview import STRIP_LENGTH
from matins_console.pages.request_context import BOTH, Actions, RequestContext, SignedIn

router = APIRouter(prefix="/jobs")

_RUNS_LISTED = 8


@router.api_route("/{name}", methods=BOTH)
def show(ctx: SignedIn, name: str) -> Response:
    app, db = ctx.app, ctx.app.db
    if done := ctx.act(_actions(ctx, name)):
        return done
    stored = jobs.latest(db, name)
    job = app.versions.get(db, name, stored.version).job
    listed = listings.list_jobs(app, Selector(name))
    return ctx.page(
        "job.html",
        name=name,
        stored=stored,
        job=job,
        summary=next((each for each in listed if each["name"] == name), None),
        instances=[each for each in listed if each["instance_of"]] if stored.has_instances else [],
        switches=switches.on_for(db, name),
        strip=recent.by_job(db, [name], recent.ENDINGS, STRIP_LENGTH)[name],
        drawing=graph.draw(job.graph),
        runs=listings.list_runs(app, Selector(name), _RUNS_LISTED),
        versions=versions.listed(app, name),
        origin=versions.origin,
    )


@router.get("/{name}/diff")
def diff(ctx: SignedIn, name: str, old: int, new: int) -> Response:
    return ctx.page(
        "diff.html",
        name=name,
        old=old,
        new=new,
        lines=versions.compare(ctx.app, name, old, new).splitlines(),
        latest=jobs.latest(ctx.app.db, name).version,
    )


def _actions(ctx: RequestContext, name: str) -> Actions:
    app, form, by = ctx.app, ctx.form, ctx.token.name

    def run() -> str:
        input, key = json_field(form, "input"), form.get("key", "").strip() or None
        return f"/runs/{controls.fire_by_hand(app, name, input=input, key=key, by=by).id}"

    def rollback() -> None:
        versions.rollback(app, name, number_field(form, "version"), by=by)

    flip = partial(
        controls.flip, app, selector=Selector(name), note=form.get("note") or None, by=by
    )
    return {
        "run": ("admin", run),
        "rollback": ("admin", rollback),
        **{how: ("admin", partial(flip, how)) for how in get_args(controls.Flip)},
    }
