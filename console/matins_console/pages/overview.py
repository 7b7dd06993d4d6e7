"""The first page: what needs a person, and then the jobs."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from matins.db.execution import recent
from matins.db.registry import directory, findings, switches
from matins.db.system import heartbeats
from matins.operations import attention, listings, troubles
from matins_console.pages.findings import finding_actions
from matins_console.pages.request_context import BOTH, SignedIn

router = APIRouter()

STRIP_LENGTH = 30
_JOBS_LISTED = 20
_FINDINGS_LISTED = 8
_TAGS_OFFERED = 30
_MOST_COUNTED = 1000


@router.api_route("/", methods=BOTH)
def overview(
    ctx: SignedIn,
    q: str = "",
    tag: str = "",
    of: str = "",
    page: Annotated[int, Query(ge=1, le=10**6)] = 1,
) -> Response:
    if done := ctx.act(finding_actions(ctx)):
        return done
    app, db = ctx.app, ctx.app.db
    search = directory.Search(q.strip(), [tag] if tag else [], of)
    lines = directory.page(db, search, (page - 1) * _JOBS_LISTED, _JOBS_LISTED)
    single = [line.first for line in lines if line.jobs == 1]
    grouped = [line.name for line in lines if line.jobs > 1]
    open_findings, finding_count = findings.unattended(db, _FINDINGS_LISTED)
    return ctx.page(
        "overview.html",
        absences=troubles.absences(app),
        findings=[each.as_json() for each in open_findings],
        finding_count=finding_count,
        concerns=attention.concerns(app),
        alive=heartbeats.alive(db),
        halted=switches.count(db, "halt"),
        tallies=recent.tallies(db, attention.LATELY, _MOST_COUNTED),
        most_counted=_MOST_COUNTED,
        search={"q": q, "tag": tag, "of": of},
        tags=directory.commonest_tags(db, _TAGS_OFFERED),
        page_number=page,
        per_page=_JOBS_LISTED,
        lines=lines,
        jobs={job["name"]: job for job in listings.jobs_named(app, single)},
        strips=recent.by_job(db, single, recent.ENDINGS, STRIP_LENGTH),
        groups=directory.added_up(db, search, grouped) if grouped else {},
    )
