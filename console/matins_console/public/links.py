"""What the pages behind a message's links have in common. Opening one changes nothing."""

from collections.abc import Callable

from fastapi import Response
from fastapi.responses import HTMLResponse

from matins.app_context import AppContext
from matins.errors import DatabaseUnavailable
from matins.notify.links import FindingsLink, L, QuestionLink, read_link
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
        if link.expires >= app.db.now().timestamp() and (response := respond(link)):
            return response
    except DatabaseUnavailable:
        return notice(503, "Matins cannot take this now", "Open the link again in a minute.")
    return notice(410, "This link has expired", f"Use a newer one, or `{instead}`.")


def who(link: QuestionLink | FindingsLink, form: dict[str, str]) -> str:
    """A link proves which channel it went to. In a shared one, the name is the sender's word."""
    name = " ".join(form.get("name", "").split())[:_LONGEST_NAME]
    return link.person or f"{name or 'someone'} (by a link sent to {link.channel})"


def notice(status: int, title: str, text: str) -> HTMLResponse:
    return page("notice.html", status, title=title, text=text)
