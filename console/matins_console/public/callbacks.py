"""POST /callbacks/ID: the word that what an `external` step started has ended."""

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from matins.app_context import AppContext
from matins.payloads import check_payload, parse_json
from matins.runs import callbacks
from matins_console.public.schemes import Delivery, proven

router = APIRouter()


@router.post(callbacks.PATH + "/{id}")
async def receive(id: str, request: Request) -> JSONResponse:
    app: AppContext = request.app.state.context
    delivery = await Delivery.of(request, app.settings.max_input_bytes)
    first = await run_in_threadpool(_receive, app, id, delivery)
    return JSONResponse({"id": id, "repeat": not first}, 202 if first else 200)


def _receive(app: AppContext, id: str, delivery: Delivery) -> bool:
    if (found := callbacks.find(app, id)) is None:
        raise HTTPException(404, "No step expects a callback with this id.")
    wait, hook = found
    proven([hook], delivery)
    settings = app.settings
    try:
        result = parse_json(delivery.body or b"{}")
        check_payload(result, max_bytes=settings.max_input_bytes, max_depth=settings.max_depth)
    except ValueError as error:
        raise HTTPException(400, f"The body cannot be read as JSON: {error}.") from None
    return callbacks.receive(app, wait, result)
