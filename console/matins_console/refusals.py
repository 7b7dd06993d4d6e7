"""How an error becomes a response."""

import structlog
from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from matins.errors import (
    BacklogFull,
    BrokerUnavailable,
    DatabaseUnavailable,
    MatinsError,
    NotFound,
    Outdated,
)
from matins.notify import links
from matins.runs.approvals import NotAnApprover

log = structlog.get_logger()

_STATUSES = {
    NotAnApprover: 403,
    NotFound: 404,
    Outdated: 409,
    DatabaseUnavailable: 503,
    BrokerUnavailable: 503,
}


def status_of(error: MatinsError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)


async def refuse(request: Request, error: HTTPException) -> JSONResponse:
    log.info("request refused", path=_loggable(request), status=error.status_code, why=error.detail)
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


async def put_off(request: Request, error: MatinsError) -> JSONResponse:
    """The caller may be anyone, so the cause stays in the log."""
    log.warning("request put off", path=_loggable(request), error=str(error))
    if isinstance(error, BacklogFull):
        return JSONResponse({"error": str(error)}, 429, {"Retry-After": "60"})
    message = "Matins cannot take this now. The console's log says why; send it again later."
    return JSONResponse({"error": message}, 503, {"Retry-After": "10"})


def _loggable(request: Request) -> str:
    """A link's token is a credential."""
    return f"{links.PATH}/..." if links.PATH in request.url.path else request.url.path
