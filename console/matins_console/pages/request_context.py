"""One signed-in request for a page: who made it, what it posted, and how it is answered."""

import hmac
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from matins.app_context import AppContext
from matins.db.registry import switches
from matins.db.system.tokens import Person, Role
from matins.definitions.prices import currency_of
from matins.errors import MatinsError, Outdated
from matins.operations import access
from matins_console.bodies import read_form
from matins_console.guard import require
from matins_console.pages.once import once
from matins_console.refusals import status_of
from matins_console.rendering import page

# What a form can do: the role that it needs, and the deed. That may give a page to go on to.
Actions = Mapping[str, tuple[Role, Callable[[], object]]]
# Percent-encoding can triple a text.
_FORM_OVERHEAD = 4


class SignedOut(Exception):
    pass


@dataclass
class RequestContext:
    app: AppContext
    request: Request
    person: Person
    session: str = field(repr=False)
    form: dict[str, str] = field(default_factory=dict)
    error: MatinsError | None = None

    @property
    def proof(self) -> str:
        """In every form. Another site can make a browser post, but cannot know this."""
        return hmac.new(self.session.encode(), b"form", "sha256").hexdigest()

    def may(self, role: Role) -> bool:
        return access.may(self.person, role)

    def require_seen(self, now: object, change: str) -> None:
        """A form says how its subject stood when it was shown. That must still be so."""
        if self.form.get("seen", str(now)) != str(now):
            raise Outdated(f"{change} since you saw it. Look at it again first.")

    def act(self, actions: Actions) -> Response | None:
        """Do what was posted. None means: show the page, with any error and what was typed."""
        if self.request.method != "POST":
            return None
        if self.form.get("action") not in actions:
            raise HTTPException(400, "This page has no such action.")
        role, deed = actions[self.form["action"]]
        require(self.person, role)

        def done() -> str:
            return onward if isinstance(onward := deed(), str) else address_of(self.request)

        with self.explaining():
            return RedirectResponse(once(self.app.db, self.form, done), 303)
        return None

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """A refusal ends the block, and is shown above the page's own form."""
        try:
            yield
        except MatinsError as error:
            self.error = error

    def page(self, template: str, **names: Any) -> Response:
        db, config = self.app.db, self.app.config()
        return page(
            template,
            status_of(self.error) if self.error else 200,
            ctx=self,
            form=self.form,
            nonce=secrets.token_hex(16),
            now=db.now(),
            zone=config.zone,
            currency=currency_of(config),
            halt_of_all=switches.on_for(db, switches.EVERY_JOB).get("halt"),
            **names,
        )


def address_of(request: Request) -> str:
    return request.url.path + (f"?{request.url.query}" if request.url.query else "")


def cookie_name(request: Request) -> str:
    """A browser sends a host's cookies to all its ports, and each may be another fleet."""
    return f"matins_{request.url.port or 'session'}"


def require_same_site(request: Request) -> None:
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise HTTPException(403, "That form was sent from another site, so nothing was done.")


async def _signed_in(request: Request) -> RequestContext:
    app: AppContext = request.app.state.context
    session = request.cookies.get(cookie_name(request), "")
    if (person := await run_in_threadpool(access.identify_session, app, session)) is None:
        raise SignedOut
    request.state.person = person
    ctx = RequestContext(app, request, person, session)
    if request.method == "POST":
        require_same_site(request)
        most = max(app.settings.max_file_bytes, app.settings.max_input_bytes)
        ctx.form = await read_form(request, most * _FORM_OVERHEAD)
        if not hmac.compare_digest(ctx.form.get("proof", "").encode(), ctx.proof.encode()):
            raise HTTPException(403, "That form is from another session. Load its page again.")
    return ctx


SignedIn = Annotated[RequestContext, Depends(_signed_in)]
BOTH = ["GET", "POST"]
