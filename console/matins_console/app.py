"""Which routes are served."""

from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from fastapi import FastAPI
from starlette.exceptions import HTTPException

from matins.errors import MatinsError
from matins.fleet import Fleet
from matins_console import metrics
from matins_console.api import create_api
from matins_console.pages import create_pages
from matins_console.public import answers, callbacks, health, hooks
from matins_console.refusals import put_off, refuse


def create_app(fleet: Fleet, *, public_only: bool = False) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # A broker that is down must slow no answer. The keeper sends whatever is dropped here.
        app.state.publisher = ThreadPoolExecutor(1, thread_name_prefix="publisher")
        yield
        app.state.publisher.shutdown(cancel_futures=True)

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.state.fleet = fleet
    for routes in (hooks, callbacks, answers, health):
        app.include_router(routes.router)
    if not public_only:
        app.include_router(metrics.router)
        app.mount("/api", create_api(fleet))
        app.mount("/", create_pages(fleet))
    app.exception_handler(HTTPException)(refuse)
    app.exception_handler(MatinsError)(put_off)
    return app
