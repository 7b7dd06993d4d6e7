"""What the pages behind a message's links have in common. Opening one changes nothing."""

from collections.abc import Callable
from datetime import UTC, datetime

from fastapi import Response
from fastapi.responses import HTMLResponse

from matins.app_context import AppContext
from matins.db.system.tokens import was_revoked
from matins.errors import DatabaseUnavailable
from matins.notify.links import LASTS, FileLink, FindingsLink, L, Link, QuestionLink, read_link
from matins_console.rendering import page

_LONGEST_NAME = 100


def follow(
    app: AppContext,
    kind: type[L],
    token: str,
    instead: str,
    respond: Callable[[L], Response | None],
) -> Response:
    """`respond` gives None if what the link is for has gone. `instead` is a command to use."""
    if (link := read_link(app.settings, kind, token)) is None:
        return notice(404, "This link is not valid", "Check that all of it was copied.")
    try:
        if person := _no_longer_trusted(app, link):
            why = f"It was sent to {person}, whose access has been revoked. Use `{instead}`."
            return notice(403, "This link no longer works", why)
        if link.expires >= app.db.now().timestamp() and (response := respond(link)):
            return response
    except DatabaseUnavailable:
        return notice(503, "Matins cannot take this now", "Open the link again in a minute.")
    return notice(410, "This link has expired", f"Use a newer one, or `{instead}`.")


def _no_longer_trusted(app: AppContext, link: Link) -> str | None:
    """The person that it acts as, if they were revoked or their channel is no longer theirs."""
    if isinstance(link, FileLink) or not link.person:
        return None
    channels, sent = app.config().channels, datetime.fromtimestamp(link.expires, UTC) - LASTS
    # A console may have no matins.yaml.
    is_theirs = not channels or getattr(channels.get(link.channel), "person", None) == link.person
    return None if is_theirs and not was_revoked(app.db, link.person, sent) else link.person


def who(link: QuestionLink | FindingsLink, form: dict[str, str]) -> str:
    """A link proves which channel it went to. In a shared one, the name is the sender's word."""
    name = " ".join(form.get("name", "").split())[:_LONGEST_NAME]
    return link.person or f"{name or 'someone'} (by a link sent to {link.channel})"


def notice(status: int, title: str, text: str) -> HTMLResponse:
    return page("notice.html", status, title=title, text=text)
