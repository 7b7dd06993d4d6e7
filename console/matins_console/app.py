"""The routes, and the one place where an error becomes a response."""

from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import structlog
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from matins.errors import BacklogFull, MatinsError
from matins.fleet import Fleet
from matins.workflow import links
from matins_console import answers, callbacks, hooks

log = structlog.get_logger()


def create_app(fleet: Fleet) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # A broker that is down must slow no answer. The keeper sends whatever is dropped here.
        app.state.publisher = ThreadPoolExecutor(1, thread_name_prefix="publisher")
        yield
        app.state.publisher.shutdown(cancel_futures=True)

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.state.fleet = fleet
    for routes in (hooks, callbacks, answers):
        app.include_router(routes.router)
    app.exception_handler(HTTPException)(_refuse)
    app.exception_handler(MatinsError)(_put_off)
    return app


async def _refuse(request: Request, error: HTTPException) -> JSONResponse:
    log.info("request refused", path=_loggable(request), status=error.status_code, why=error.detail)
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


async def _put_off(request: Request, error: MatinsError) -> JSONResponse:
    """The caller may be anyone, so the cause stays in the log."""
    log.warning("request put off", path=_loggable(request), error=str(error))
    if isinstance(error, BacklogFull):
        return JSONResponse({"error": str(error)}, 429, {"Retry-After": "60"})
    message = "Matins cannot take this now. The console's log says why; send it again later."
    return JSONResponse({"error": message}, 503, {"Retry-After": "10"})


def _loggable(request: Request) -> str:
    """A link's token is a credential."""
    return f"{links.PATH}/..." if links.PATH in request.url.path else request.url.path
