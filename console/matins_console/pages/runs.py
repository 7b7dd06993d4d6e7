"""Searching runs."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import RedirectResponse

from matins.db.execution import recent, runs
from matins.db.execution.lookups import Search
from matins.db.registry import directory
from matins.db.registry.selection import Selector
from matins.errors import MatinsError
from matins.operations import listings
from matins.operations.listings import Report
from matins.operations.times import stretch
from matins_console.pages.request_context import SignedIn

router = APIRouter(prefix="/runs")

_LISTED = 50
_JOBS_OFFERED = 200
_OUTCOMES = (*recent.ENDINGS, "waiting", "running", "queued")


@router.get("")
def search(
    ctx: SignedIn,
    before: Annotated[list[datetime], Query(default_factory=list)],
    job: str = "",
    verdict: str = "",
    q: str = "",
    since: str = "",
    until: str = "",
) -> Response:
    """`q` is a key, a trace id, or the start of a run's id. `before` has each page's start."""
    app, q, selector = ctx.app, q.strip(), Selector(job.strip() or None)
    wanted = Search(verdict, before=before[-1] if before else None)
    found: list[Report] = []
    try:
        start, end = stretch(since or None, until or None, app.db.now(), app.config().zone)
        wanted = replace(wanted, since=start, until=end)
        for each in (replace(wanted, key=q), replace(wanted, trace_id=q)):
            found = found or listings.list_runs(app, selector, _LISTED + 1, each)
    except MatinsError as error:
        ctx.error = MatinsError(str(error).replace("--since", "From").replace("--until", "To"))
    if q and not found:
        with suppress(MatinsError):
            return RedirectResponse(f"/runs/{runs.find(app.db, q).id}", 303)
    return ctx.page(
        "runs.html",
        runs=found[:_LISTED],
        before=[each.isoformat() for each in before],
        older=found[_LISTED:] and found[_LISTED - 1][wanted.sorts_by].isoformat(),
        search={"job": job, "verdict": verdict, "q": q, "since": since, "until": until},
        names=directory.files(app.db, _JOBS_OFFERED),
        outcomes=_OUTCOMES,
    )
