"""Searching runs, and one run."""

from contextlib import suppress
from datetime import datetime
from functools import partial

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from matins.db.execution import recent, runs
from matins.db.execution.lookups import Search
from matins.db.execution.runs import Run
from matins.db.registry import jobs
from matins.db.registry.selection import Selector
from matins.db.workflow import questions
from matins.errors import MatinsError, NotFound
from matins.operations import listings, repair, settling
from matins.operations.listings import Report
from matins.runs import approvals
from matins_console.bodies import answer_in, json_field
from matins_console.drawings import gantt
from matins_console.pages.request_context import BOTH, Actions, RequestContext, SignedIn

router = APIRouter(prefix="/runs")

_LISTED = 50
_OUTCOMES = (*recent.ENDINGS, "waiting", "running", "queued")


@router.get("")
def search(
    ctx: SignedIn, job: str = "", verdict: str = "", q: str = "", before: datetime | None = None
) -> Response:
    """`q` is a key, a trace id, or the start of a run's id."""
    app, q = ctx.app, q.strip()
    found: list[Report] = []
    try:
        for wanted in (Search(verdict, q, None, before), Search(verdict, None, q, before)):
            found = found or listings.list_runs(app, Selector(job or None), _LISTED + 1, wanted)
    except MatinsError as error:
        ctx.error = error
    if q and not (found or job or verdict):
        with suppress(MatinsError):
            return RedirectResponse(f"/runs/{runs.find(app.db, q).id}", 303)
    return ctx.page(
        "runs.html",
        runs=found[:_LISTED],
        older=found[_LISTED:] and found[_LISTED - 1][Search(verdict).sorts_by],
        search={"job": job, "verdict": verdict, "q": q},
        names=jobs.names(app.db),
        outcomes=_OUTCOMES,
    )


@router.api_route("/{run_id}", methods=BOTH)
def show(ctx: SignedIn, run_id: str, children: int = 20) -> Response:
    app = ctx.app
    run = runs.find(app.db, run_id)
    if done := ctx.act(_actions(ctx, run)):
        return done
    report = listings.show_run(app, run.id)
    version = app.versions.readable(app.db, run.job, run.version)
    asked = questions.of_run(app.db, run.id)
    chart = gantt.chart(report, version.job if version else None, asked, app.db.now(), children)
    return ctx.page("run.html", run=report, chart=chart)


def _actions(ctx: RequestContext, run: Run) -> Actions:
    app, form, by = ctx.app, ctx.form, ctx.token.name

    def answer(approved: bool) -> None:
        if form.get("question") not in [each.id for each in questions.of_run(app.db, run.id)]:
            raise NotFound("That question is no longer on record.")
        approvals.answer(app, form["question"], answer_in(form, approved=approved, by=by))

    def resolve(happened: bool | None) -> None:
        result = None if happened is False else json_field(form, "result")
        write = form.get("write") or None
        settling.resolve(app, run.id, happened=happened, result=result, write_id=write, by=by)

    def retry(afresh: bool) -> str:
        return f"/runs/{repair.retry(app, run.id, afresh=afresh, by=by).id}"

    return {
        "approve": ("approver", partial(answer, True)),
        "reject": ("approver", partial(answer, False)),
        "happened": ("admin", partial(resolve, True)),
        "did-not-happen": ("admin", partial(resolve, False)),
        "give-result": ("admin", partial(resolve, None)),
        "retry": ("admin", partial(retry, False)),
        "retry-afresh": ("admin", partial(retry, True)),
        "cancel": ("admin", partial(repair.cancel, app, run.id, by=by)),
        "pin": ("admin", partial(repair.set_pinned, app, run.id, True, by=by)),
        "unpin": ("admin", partial(repair.set_pinned, app, run.id, False, by=by)),
    }
