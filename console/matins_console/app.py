"""Which routes are served."""

from fastapi import FastAPI
from starlette.exceptions import HTTPException

from matins.app_context import AppContext
from matins.errors import MatinsError
from matins_console import metrics
from matins_console.api import create_api
from matins_console.pages import create_pages
from matins_console.public import answers, callbacks, files, findings, health, hooks
from matins_console.refusals import put_off, refuse


def create_app(app: AppContext, *, public_only: bool = False) -> FastAPI:
    server = FastAPI(openapi_url=None)
    server.state.context = app
    for routes in (hooks, callbacks, answers, findings, files, health):
        server.include_router(routes.router)
    if not public_only:
        server.include_router(metrics.router)
        server.mount("/api", create_api(app))
        server.mount("/", create_pages(app))
    server.exception_handler(HTTPException)(refuse)
    server.exception_handler(MatinsError)(put_off)
    return server
