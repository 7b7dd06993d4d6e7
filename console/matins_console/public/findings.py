"""The page behind an acknowledge or a mute link. Opening it changes nothing; a POST does."""

from contextlib import suppress
from functools import partial

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from matins.app_context import AppContext
from matins.db.registry import findings
from matins.db.registry.selection import Selector
from matins.db.system import outbox
from matins.errors import Outdated
from matins.notify.findings import wording
from matins.notify.links import FindingsLink
from matins.operations.findings import acknowledge, mute
from matins_console.bodies import read_form
from matins_console.guard import App
from matins_console.phrases import MUTE_DURATIONS
from matins_console.public.links import follow, notice, who
from matins_console.rendering import page

router = APIRouter(prefix=FindingsLink.path)


@router.api_route("/{token}", methods=["GET", "POST"])
async def attend(app: App, token: str, request: Request) -> Response:
    posted = request.method == "POST"
    form = await read_form(request, app.settings.max_input_bytes) if posted else None
    respond = partial(_respond, app, form)
    return await run_in_threadpool(follow, app, FindingsLink, token, "matins findings", respond)


def _respond(app: AppContext, form: dict[str, str] | None, link: FindingsLink) -> Response | None:
    if (message := outbox.get(app.db, link.message, link.channel)) is None:
        return None
    about = findings.get(app.db, (each["id"] for each in wording.about(message.body)))
    left = [
        each for each in about if (not each.resolved_at if link.mutes else each.state == "open")
    ]
    if not left:
        states = (
            f"{f.subject} is {f.state}" + f" by {f.handled_by}" * bool(f.handled_by) for f in about
        )
        return notice(
            409, "Nothing left to do", f"{'; '.join(states) or 'It is no longer on record'}."
        )
    error = None
    if form is not None:
        chosen = [each for each in left if each.id in form]
        duration, by = form.get("for", ""), who(link, form)
        if chosen and (duration in MUTE_DURATIONS or not link.mutes):
            for finding in chosen:
                with suppress(Outdated):
                    mute(app, Selector(finding.id), duration, by=by) if link.mutes else acknowledge(
                        app, finding.id, by=by
                    )
            subjects = ", ".join(each.subject for each in chosen)
            if link.mutes:
                return notice(
                    200,
                    f"Muted for {MUTE_DURATIONS[duration]}",
                    f"After that, any news of {subjects} comes in a digest.",
                )
            return notice(
                200,
                "Acknowledged",
                f"You will hear of {subjects} again only if it gets worse, or is resolved.",
            )
        error = "choose at least one finding" + ", and for how long" * link.mutes
    names = {"link": link, "form": form or {}, "error": error, "zone": app.config().zone}
    return page("findings_link.html", 400 if error else 200, findings=left, **names)
