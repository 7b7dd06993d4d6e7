"""Pausing and halting, on a job's page and on the fleet's."""

from collections.abc import Iterable
from functools import partial

from matins.db.registry import switches
from matins.db.registry.selection import Selector
from matins.operations import controls
from matins.operations.controls import Flip
from matins_console.pages.request_context import Actions, RequestContext

_ENDS: dict[Flip, switches.Kind] = {"resume": "pause", "unhalt": "halt"}


def switch_actions(ctx: RequestContext, job: str | None, flips: Iterable[Flip]) -> Actions:
    def flip(how: Flip) -> None:
        on = switches.on_for(ctx.app.db, job or switches.EVERY_JOB)
        if how in _ENDS and (switch := on.get(_ENDS[how])):
            ctx.require_seen(switch.at.isoformat(), f"{switch.actor} has set a new {switch.kind}")
        note = ctx.form.get("note") or None
        controls.flip(ctx.app, how, Selector(job), note=note, by=ctx.person.name)

    return {how: ("admin", partial(flip, how)) for how in flips}
