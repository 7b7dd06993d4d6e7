"""The pages. They call what the commands call, and hold no rule of their own."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from matins.app_context import AppContext
from matins.errors import MatinsError
from matins_console.pages import (
    audit,
    editing,
    findings,
    fleet,
    jobs,
    overview,
    run,
    runs,
    signing_in,
    single_sign_on,
    spend,
    versions,
)
from matins_console.pages.request_context import SignedOut
from matins_console.refusals import status_of
from matins_console.rendering import page

_TITLES = {403: "Not allowed", 404: "Not found", 413: "Too large", 503: "Matins cannot answer now"}
SIGNED_IN = (overview, findings, runs, run, jobs, versions, editing, spend, fleet, audit)


class _Static(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        """A browser asks each time, so that it never mixes the scripts of two releases."""
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-cache"
        return response


def create_pages(app: AppContext) -> FastAPI:
    pages = FastAPI(openapi_url=None)
    pages.state.context = app
    single_sign_on.set_up(pages, app.settings)
    for routes in (signing_in, *SIGNED_IN):
        pages.include_router(routes.router)
    pages.mount("/static", _Static(packages=[("matins_console", "static")]))
    pages.exception_handler(SignedOut)(signing_in.ask_to_sign_in)
    for error in (HTTPException, MatinsError, RequestValidationError):
        pages.exception_handler(error)(_explain)
    return pages


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status = error.status_code
        text = "There is no such page." if status == 404 else error.detail
    elif isinstance(error, MatinsError):
        status, text = status_of(error), str(error)
        if status == 503 and not hasattr(request.state, "person"):  # The caller may be anyone.
            text = "The database is out of reach. `matins doctor` says why."
    else:
        status, text = 400, "A part of this address cannot be read. Check that all was copied."
    title = _TITLES.get(status, "That cannot be shown")
    return page("notice.html", status, title=title, text=text, home=True)
