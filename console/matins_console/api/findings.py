"""/api/findings"""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from matins.db.registry.selection import Selector
from matins.operations import findings
from matins_console.api.wire import Body, Json, Limit, Selected
from matins_console.guard import App, Approver

router = APIRouter(prefix="/findings", tags=["findings"])


class Acknowledge(Body):
    resolve: bool = False


class Mute(Body):
    duration: str = Field(alias="for")


@router.get("")
def list_findings(
    app: App,
    selector: Selected,
    resolved_too: Annotated[bool, Query(alias="all")] = False,
    limit: Limit = 1000,
) -> Json:
    """The most severe first."""
    return Json(findings.list_findings(app, selector, resolved_too=resolved_too, limit=limit))


@router.post("/{finding}/ack")
def acknowledge(app: App, by: Approver, finding: str, body: Acknowledge | None = None) -> Json:
    return Json(findings.acknowledge(app, finding, resolve=bool(body and body.resolve), by=by))


@router.post("/{finding}/mute")
def mute(app: App, by: Approver, finding: str, body: Mute) -> Json:
    return Json(
        findings.mute(app, Selector(findings.find(app.db, finding).id), body.duration, by=by)
    )


@router.post("/{finding}/unmute")
def unmute(app: App, by: Approver, finding: str) -> Json:
    return Json(findings.unmute(app, Selector(findings.find(app.db, finding).id), by=by))
