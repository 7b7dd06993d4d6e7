"""One run: what it did, and what a person can do about it."""

import json
from functools import partial
from typing import Any

from fastapi import APIRouter, Response

from matins.db.execution import runs, steps, writes
from matins.db.execution.runs import Run
from matins.db.execution.steps import NewStep, step_of
from matins.db.workflow import questions
from matins.definitions import ladder, shapes
from matins.definitions.job import Job
from matins.errors import NotFound
from matins.operations import files, listings, repair, settling
from matins.operations.listings import Report
from matins.runs import approvals
from matins_console.bodies import answer_in, json_field
from matins_console.drawings import gantt
from matins_console.pages.request_context import BOTH, Actions, RequestContext, SignedIn
from matins_console.phrases import digest, text_of
from matins_console.rendering import download

router = APIRouter(prefix="/runs/{run_id}")


@router.api_route("", methods=BOTH)
def show(ctx: SignedIn, run_id: str, children: int = 20) -> Response:
    app = ctx.app
    run = runs.find(app.db, run_id)
    if done := ctx.act(_actions(ctx, run)):
        return done
    report, job = listings.show_run(app, run.id), _job_of(ctx, run)
    asked = questions.of_run(app.db, run.id)
    return ctx.page(
        "run.html",
        run=report,
        round=run.retry,
        chart=gantt.chart(report, job, asked, app.db.now(), children),
        may_answer=partial(ladder.may_answer, ctx.person.name),
        readers=lambda write: shapes.of_output(job, step_of(write["position"])) if job else {},
        function_of=partial(_function_of, job),
        told=partial(_told, job),
        most_told=app.settings.max_shown_chars,
    )


@router.get("/whole/{part}")
def whole(ctx: SignedIn, run_id: str, part: str) -> Response:
    """`part` is a place in the run's JSON, such as `steps.3.result`."""
    run = runs.find(ctx.app.db, run_id)
    report, keys = listings.show_run(ctx.app, run.id), part.split(".")
    value: Any = report
    try:
        for key in keys:
            value = value[int(key) if key.isdigit() else key]
    except (LookupError, TypeError, ValueError):
        raise NotFound(f"run {run.id[:8]} has no such part. It may have been pruned.") from None
    is_result = len(keys) == 3 and (keys[0], keys[2]) == ("steps", "result")
    return ctx.page(
        "whole.html",
        run=report,
        part=part,
        value=value,
        told=_told(_job_of(ctx, run), report["steps"][int(keys[1])]) if is_result else "",
        most_told=ctx.app.settings.max_shown_chars,
    )


@router.get("/files/{file}")
def read_file(ctx: SignedIn, run_id: str, file: str) -> Response:
    return download(*files.read_file(ctx.app, run_id, file))


def _job_of(ctx: RequestContext, run: Run) -> Job | None:
    version = ctx.app.versions.readable(ctx.app.db, run.job, run.version)
    return version.job if version else None


def _function_of(job: Job | None, call: Report) -> str | None:
    """The user's own agent that made this call."""
    step = job.graph.steps.get(step_of(call["position"])) if job else None
    return step.function if step else None


def _told(job: Job | None, call: Report) -> str:
    """What the built-in agent's model is given of a result, before that is cut."""
    step = job.graph.steps.get(step_of(call["position"])) if job else None
    if not (step and step.agent) or step.function or call["kind"] in steps.NOT_CALLS:
        return ""
    made = NewStep(**{key: call[key] for key in ("kind", "name", "status", "result", "error")})
    return json.dumps(made.as_told, ensure_ascii=False)


def _actions(ctx: RequestContext, run: Run) -> Actions:
    app, form, by = ctx.app, ctx.form, ctx.person.name

    def answer(approved: bool) -> None:
        if form.get("question") not in [each.id for each in questions.of_run(app.db, run.id)]:
            raise NotFound("That question is no longer on record.")
        approvals.answer(app, form["question"], answer_in(form, approved=approved, by=by))

    def resolve(happened: bool | None) -> None:
        result = None if happened is False else json_field(form, "result")
        id = form.get("write") or None
        for write in (each for each in writes.unknown(app.db) if each.id == id):
            ctx.require_seen(write.sends, f"{write.skill} has been sent again")
        given = writes.by_hand_in_family(app.db, run.id) if happened is None else []
        for write in (each for each in given if each.id == id):
            ctx.require_seen(digest(text_of(write.result)), "Someone has given it another result")
        settling.resolve(app, run.id, happened=happened, result=result, write_id=id, by=by)

    def retry(afresh: bool) -> str:
        ctx.require_seen(run.retry, "This run has been retried")
        return f"/runs/{repair.retry(app, run.id, afresh=afresh, by=by).id}"

    def give_result_and_retry() -> None:
        resolve(None)
        repair.retry(app, run.id, by=by)

    def cancel() -> None:
        ctx.require_seen(run.retry, "This run has been retried")
        repair.cancel(app, run.id, by=by)

    return {
        "approve": ("approver", partial(answer, True)),
        "reject": ("approver", partial(answer, False)),
        "happened": ("admin", partial(resolve, True)),
        "did-not-happen": ("admin", partial(resolve, False)),
        "give-result": ("admin", partial(resolve, None)),
        "give-result-and-retry": ("admin", give_result_and_retry),
        "retry": ("admin", partial(retry, False)),
        "retry-afresh": ("admin", partial(retry, True)),
        "cancel": ("admin", cancel),
        "pin": ("admin", partial(repair.set_pinned, app, run.id, True, by=by)),
        "unpin": ("admin", partial(repair.set_pinned, app, run.id, False, by=by)),
    }
