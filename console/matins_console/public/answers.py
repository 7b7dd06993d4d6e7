"""The page behind an approve or a reject link. Opening it changes nothing; a POST decides."""

from functools import partial

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from matins.app_context import AppContext
from matins.db.execution import runs
from matins.db.workflow import questions
from matins.errors import DatabaseUnavailable, MatinsError
from matins.notify.links import QuestionLink
from matins.operations.listings import describe_question
from matins.runs import approvals
from matins.runs.approvals import AlreadyClosed
from matins_console.bodies import answer_in, read_form
from matins_console.guard import App
from matins_console.public.links import follow, who
from matins_console.rendering import page

router = APIRouter(prefix=QuestionLink.path)


@router.api_route("/{token}", methods=["GET", "POST"])
async def decide(app: App, token: str, request: Request) -> Response:
    posted = request.method == "POST"
    form = await read_form(request, app.settings.max_input_bytes) if posted else None
    respond = partial(_respond, app, form)
    return await run_in_threadpool(follow, app, QuestionLink, token, "matins approve", respond)


def _respond(app: AppContext, form: dict[str, str] | None, link: QuestionLink) -> Response | None:
    if (question := questions.get(app.db, link.question)) is None:
        return None
    status, error, closed = 200, None, None
    try:
        approvals.require_open(question, app.db.now())
        if form is not None:
            given = answer_in(form, approved=link.approves, by=who(link, form))
            question = approvals.answer(app, question.id, given)
            closed = f"{question.state.capitalize()} by {question.decided_by}."
    except AlreadyClosed as already:
        status, closed = 409, str(already)
    except DatabaseUnavailable:
        raise
    except MatinsError as refusal:
        status, error = 400, str(refusal)
    return page(
        "question.html",
        status,
        run=runs.get(app.db, question.root_id),
        question=describe_question(question, app.db.now()),
        link=link,
        form=form or {},
        error=error,
        closed=closed,
        zone=app.config().zone,
    )
