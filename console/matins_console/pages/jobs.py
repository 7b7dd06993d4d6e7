"""One job: its graph, its runs and its versions."""

from functools import partial
from typing import get_args

from fastapi import APIRouter, Response

from matins.reports import listings
from matins.revisions import versions
from matins.runs import controls
from matins.store.execution import recent
from matins.store.register import jobs, switches
from matins_console.bodies import json_field, number_field
from matins_console.drawings import graph
from matins_console.pages.visits import BOTH, Actions, AVisit, Visit
from matins_console.pages.whole import STRIP_LENGTH

router = APIRouter(prefix="/jobs")

_RUNS_LISTED = 8


@router.api_route("/{name}", methods=BOTH)
def show(visit: AVisit, name: str) -> Response:
    fleet, db = visit.fleet, visit.fleet.db
    if done := visit.act(_actions(visit, name)):
        return done
    stored = jobs.latest(db, name)
    job = fleet.versions.get(db, name, stored.version).job
    return visit.page(
        "job.html",
        name=name,
        stored=stored,
        job=job,
        summary=next(iter(listings.list_jobs(fleet, name)), None),
        switches=switches.on_for(db, name),
        strip=recent.by_job(db, [name], recent.ENDINGS, STRIP_LENGTH)[name],
        drawing=graph.draw(job.graph),
        runs=listings.list_runs(fleet, name, _RUNS_LISTED),
        versions=versions.listed(fleet, name),
        origin=versions.origin,
    )


@router.get("/{name}/diff")
def diff(visit: AVisit, name: str, old: int, new: int) -> Response:
    return visit.page(
        "diff.html",
        name=name,
        old=old,
        new=new,
        lines=versions.compare(visit.fleet, name, old, new).splitlines(),
        latest=jobs.latest(visit.fleet.db, name).version,
    )


def _actions(visit: Visit, name: str) -> Actions:
    fleet, form, by = visit.fleet, visit.form, visit.token.name

    def run() -> str:
        input, key = json_field(form, "input"), form.get("key", "").strip() or None
        return f"/runs/{controls.fire_by_hand(fleet, name, input=input, key=key, by=by).id}"

    def rollback() -> None:
        versions.rollback(fleet, name, number_field(form, "version"), by=by)

    flip = partial(controls.flip, fleet, job=name, note=form.get("note") or None, by=by)
    return {
        "run": ("admin", run),
        "rollback": ("admin", rollback),
        **{how: ("admin", partial(flip, how)) for how in get_args(controls.Flip)},
    }
