"""Who did what."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from matins.db.registry.selection import Selector
from matins.db.system.audit import Search
from matins.operations import listings
from matins_console.pages.request_context import SignedIn

router = APIRouter()

_LISTED = 100
_ACTIONS = (
    *("acknowledge", "apply", "approve", "backfill", "cancel", "edit", "halt", "memory", "mute"),
    *("pause", "pin", "reject", "resend", "resolve", "resolve finding", "resume", "retry"),
    *("rollback", "run", "sign in", "token", "unhalt", "unmute", "unpin"),
)


@router.get("/audit")
def audit(
    ctx: SignedIn,
    job: str = "",
    who: str = "",
    did: str = "",
    q: str = "",
    before: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
) -> Response:
    search, found = Search(who.strip(), did, q.strip(), before), []
    with ctx.explaining():
        found = listings.list_actions(ctx.app, Selector(job.strip() or None), _LISTED + 1, search)
    return ctx.page(
        "audit.html",
        actions=found[:_LISTED],
        more=found[_LISTED:],
        search={"job": job, "who": who, "did": did, "q": q},
        kinds=_ACTIONS,
    )
