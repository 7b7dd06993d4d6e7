"""The page behind an approve or a reject link. Opening it changes nothing; a POST decides."""

import json
from typing import Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse

from matins.errors import DatabaseUnavailable, MatinsError
from matins.fleet import Fleet
from matins.payloads import parse_json
from matins.store.execution import runs
from matins.store.workflow import questions
from matins.workflow import approvals, links
from matins.workflow.approvals import AlreadyClosed, Answer
from matins.workflow.links import Link
from matins_console.bodies import read_body
from matins_console.pages import page

router = APIRouter()

_LONGEST_NAME = 100


@router.get(links.PATH + "/{token}")
def show(token: str, request: Request) -> HTMLResponse:
    return _respond(request.app.state.fleet, token, None)


@router.post(links.PATH + "/{token}")
async def decide(token: str, request: Request) -> HTMLResponse:
    fleet: Fleet = request.app.state.fleet
    body = await read_body(request, fleet.settings.max_input_bytes)
    form = dict(parse_qsl(body.decode(errors="replace")))
    return await run_in_threadpool(_respond, fleet, token, form)


def _respond(fleet: Fleet, token: str, form: dict[str, str] | None) -> HTMLResponse:
    try:
        if (link := links.read_link(fleet.settings, token)) is None:
            return _notice(404, "This link is not valid", "Check that all of it was copied.")
        question, now = questions.get(fleet.db, link.question), fleet.db.now()
        if question is None or link.expires < now.timestamp():
            return _notice(410, "This link has expired", "Use a newer one, or `matins approve`.")
        approvals.require_open(question, now)
        error = None
        try:
            if form is not None:
                answered = approvals.answer(fleet, question.id, _answer(link, form))
                return _notice(200, answered.state.capitalize(), question.message)
        except (AlreadyClosed, DatabaseUnavailable):
            raise
        except MatinsError as refusal:
            error = str(refusal)
        return page(
            "question.html",
            400 if error else 200,
            run=runs.get(fleet.db, question.root_id),
            question=question,
            link=link,
            form=form or {},
            error=error,
            as_json=lambda value: json.dumps(value, ensure_ascii=False, indent=2),
        )
    except AlreadyClosed as error:
        return _notice(409, "Nothing to decide", str(error))
    except DatabaseUnavailable:
        return _notice(503, "Matins cannot take this now", "Open the link again in a minute.")


def _answer(link: Link, form: dict[str, str]) -> Answer:
    """A link proves which channel it went to. In a shared one, the name is the sender's word."""
    name = " ".join(form.get("name", "").split())[:_LONGEST_NAME]
    output: Any = None
    try:
        choice = int(form["choice"]) if form.get("choice") else None
        if choice is None and form.get("output", "").strip():
            output = parse_json(form["output"])
    except ValueError as error:
        raise MatinsError(f"the output is not valid JSON: {error}") from None
    return Answer(
        approved=link.approves,
        by=link.person or f"{name or 'someone'} (by a link sent to {link.channel})",
        comment=form.get("comment"),
        output=output,
        choice=choice,
    )


def _notice(status: int, title: str, text: str) -> HTMLResponse:
    return page("notice.html", status, title=title, text=text)
