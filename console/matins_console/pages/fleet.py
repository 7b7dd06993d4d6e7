"""The processes, lanes, breakers, messages and switches."""

from uuid import UUID

from fastapi import APIRouter, HTTPException, Response

from matins.db.system import outbox
from matins.operations import messages, troubles
from matins.operations.overview import show_fleet
from matins.runs.breakers import breakers
from matins_console.pages.request_context import BOTH, SignedIn
from matins_console.pages.switches import switch_actions

router = APIRouter()

_MESSAGES_LISTED = 25


@router.api_route("/fleet", methods=BOTH)
def show(ctx: SignedIn, resent: bool = False) -> Response:
    app, form = ctx.app, ctx.form

    def resend() -> str:
        try:
            message = UUID(form.get("message", ""))
        except ValueError:
            raise HTTPException(400, "That form names no message.") from None
        messages.resend(app, form.get("channel", ""), message, by=ctx.person.name)
        return "/fleet?resent=true"

    flips = switch_actions(ctx, None, ("halt", "unhalt"))
    return ctx.act({**flips, "resend": ("admin", resend)}) or ctx.page(
        "fleet.html",
        **show_fleet(app),
        troubles=[*troubles.absences(app), *troubles.hindrances(app)],
        resent=resent,
        tripped=breakers(app),
        given_up=outbox.given_up(app.db, _MESSAGES_LISTED),
    )
