"""The page behind an approve or a reject link. Opening it changes nothing; a POST decides."""

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse

from matins.app_context import AppContext
from matins.db.execution import runs
from matins.db.workflow import questions
from matins.errors import DatabaseUnavailable, MatinsError
from matins.notify import links
from matins.notify.links import Link
from matins.runs import approvals
from matins.runs.approvals import AlreadyClosed, Answer
from matins_console.bodies import answer_in, read_form
from matins_console.rendering import page

router = APIRouter()

_LONGEST_NAME = 100


@router.get(links.PATH + "/{token}")
def show(token: str, request: Request) -> HTMLResponse:
    return _respond(request.app.state.context, token, None)


@router.post(links.PATH + "/{token}")
async def decide(token: str, request: Request) -> HTMLResponse:
    app: AppContext = request.app.state.context
    form = await read_form(request, app.settings.max_input_bytes)
    return await run_in_threadpool(_respond, app, token, form)


def _respond(app: AppContext, token: str, form: dict[str, str] | None) -> HTMLResponse:
    try:
        if (link := links.read_link(app.settings, token)) is None:
            return _notice(404, "This link is not valid", "Check that all of it was copied.")
        question, now = questions.get(app.db, link.question), app.db.now()
        if question is None or link.expires < now.timestamp():
            return _notice(410, "This link has expired", "Use a newer one, or `matins approve`.")
        approvals.require_open(question, now)
        error = None
        try:
            if form is not None:
                answered = approvals.answer(app, question.id, _answer(link, form))
                return _notice(200, answered.state.capitalize(), question.message)
        except (AlreadyClosed, DatabaseUnavailable):
            raise
        except MatinsError as refusal:
            error = str(refusal)
        return page(
            "question.html",
            400 if error else 200,
            run=runs.get(app.db, question.root_id),
            question=question,
            link=link,
            form=form or {},
            error=error,
        )
    except AlreadyClosed as error:
        return _notice(409, "Nothing to decide", str(error))
    except DatabaseUnavailable:
        return _notice(503, "Matins cannot take this now", "Open the link again in a minute.")


def _answer(link: Link, form: dict[str, str]) -> Answer:
    """A link proves which channel it went to. In a shared one, the name is the sender's word."""
    name = " ".join(form.get("name", "").split())[:_LONGEST_NAME]
    by = link.person or f"{name or 'someone'} (by a link sent to {link.channel})"
    return answer_in(form, approved=link.approves, by=by)


def _notice(status: int, title: str, text: str) -> HTMLResponse:
    return page("notice.html", status, title=title, text=text)
