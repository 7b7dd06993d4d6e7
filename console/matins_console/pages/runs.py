"""Searching runs, and one run."""

from contextlib import suppress
from datetime import datetime
from functools import partial

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from matins.errors import MatinsError, NotFound
from matins.reports import listings
from matins.reports.listings import Report
from matins.runs import repair
from matins.store.execution import recent, runs
from matins.store.execution.lookups import Search
from matins.store.execution.runs import Run
from matins.store.register import jobs
from matins.store.workflow import questions
from matins.workflow import approvals
from matins_console.bodies import answer_in, json_field
from matins_console.drawings import gantt
from matins_console.pages.visits import BOTH, Actions, AVisit, Visit

router = APIRouter(prefix="/runs")

_LISTED = 50
_OUTCOMES = (*recent.ENDINGS, "waiting", "running", "queued")


@router.get("")
def search(
    visit: AVisit, job: str = "", verdict: str = "", q: str = "", before: datetime | None = None
) -> Response:
    """`q` is a key, a trace id, or the start of a run's id."""
    fleet, q = visit.fleet, q.strip()
    found: list[Report] = []
    try:
        for wanted in (Search(verdict, q, None, before), Search(verdict, None, q, before)):
            found = found or listings.list_runs(fleet, job, _LISTED + 1, wanted)
    except MatinsError as error:
        visit.error = error
    if q and not (found or job or verdict):
        with suppress(MatinsError):
            return RedirectResponse(f"/runs/{runs.find(fleet.db, q).id}", 303)
    return visit.page(
        "runs.html",
        runs=found[:_LISTED],
        older=found[_LISTED:] and found[_LISTED - 1][Search(verdict).sorts_by],
        search={"job": job, "verdict": verdict, "q": q},
        names=jobs.names(fleet.db),
        outcomes=_OUTCOMES,
    )


@router.api_route("/{run_id}", methods=BOTH)
def show(visit: AVisit, run_id: str, children: int = 20) -> Response:
    fleet = visit.fleet
    run = runs.find(fleet.db, run_id)
    if done := visit.act(_actions(visit, run)):
        return done
    report = listings.show_run(fleet, run.id)
    version = fleet.versions.readable(fleet.db, run.job, run.version)
    asked = questions.of_run(fleet.db, run.id)
    chart = gantt.chart(report, version.job if version else None, asked, fleet.db.now(), children)
    return visit.page("run.html", run=report, chart=chart)


def _actions(visit: Visit, run: Run) -> Actions:
    fleet, form, by = visit.fleet, visit.form, visit.token.name

    def answer(approved: bool) -> None:
        if form.get("question") not in [each.id for each in questions.of_run(fleet.db, run.id)]:
            raise NotFound("That question is no longer on record.")
        approvals.answer(fleet, form["question"], answer_in(form, approved=approved, by=by))

    def resolve(happened: bool) -> None:
        result = json_field(form, "result") if happened else None
        write = form.get("write") or None
        repair.resolve(fleet, run.id, happened=happened, result=result, write_id=write, by=by)

    def retry(afresh: bool) -> str:
        return f"/runs/{repair.retry(fleet, run.id, afresh=afresh, by=by).id}"

    return {
        "approve": ("approver", partial(answer, True)),
        "reject": ("approver", partial(answer, False)),
        "happened": ("admin", partial(resolve, True)),
        "did-not-happen": ("admin", partial(resolve, False)),
        "retry": ("admin", partial(retry, False)),
        "retry-afresh": ("admin", partial(retry, True)),
        "cancel": ("admin", partial(repair.cancel, fleet, run.id, by=by)),
        "pin": ("admin", partial(repair.set_pinned, fleet, run.id, True, by=by)),
        "unpin": ("admin", partial(repair.set_pinned, fleet, run.id, False, by=by)),
    }
