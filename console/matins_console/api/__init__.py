"""The JSON API. Each route calls what the command of the same name calls, and holds no rule."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from matins.app_context import AppContext
from matins.errors import BrokerUnavailable, DatabaseUnavailable, MatinsError
from matins_console.api import controls, findings, jobs, overview, runs
from matins_console.api.parameters import warn_of_unknown
from matins_console.api.wire import Json
from matins_console.guard import VIEWER
from matins_console.refusals import put_off, refuse, status_of


def create_api(app: AppContext) -> FastAPI:
    # Every route needs a token, whatever else it asks for.
    api = FastAPI(
        title="Matins",
        version=version("matins"),
        openapi_url=None,
        dependencies=[VIEWER],
        servers=[{"url": "/api"}],
    )
    api.state.context = app
    for routes in (jobs, controls, runs, findings, overview):
        api.include_router(routes.router)
    api.exception_handler(HTTPException)(refuse)
    api.exception_handler(MatinsError)(_explain)
    api.exception_handler(RequestValidationError)(_explain_fields)

    @api.get("/openapi.json", include_in_schema=False)
    def openapi() -> Json:
        return Json(api.openapi())

    @api.middleware("http")
    async def bounded(request: Request, onward: Callable[[Request], Awaitable[Any]]) -> Response:
        """FastAPI reads a whole body, and before it looks at the token."""
        length, most = request.headers.get("content-length"), app.settings.max_result_bytes
        if "transfer-encoding" in request.headers:
            return JSONResponse({"error": "Send a Content-Length."}, 411)
        if int(length or 0) > most:
            return JSONResponse({"error": f"The body is over the limit of {most:,} bytes."}, 413)
        response: Response = await onward(request)
        warn_of_unknown(request, response)
        return response

    return api


async def _explain(request: Request, error: MatinsError) -> Response:
    if isinstance(error, DatabaseUnavailable | BrokerUnavailable):
        return await put_off(request, error)
    return Json({"error": str(error)}, status_of(error))


async def _explain_fields(request: Request, error: RequestValidationError) -> Response:
    if isinstance(error.body, bytes):
        return Json({"error": "Send the body with `Content-Type: application/json`."}, 422)
    faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
    return Json({"error": "; ".join(faults)}, 422)
