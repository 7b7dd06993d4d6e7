"""Trading a token for a session's cookie."""

import re
from datetime import timedelta

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from matins.app_context import AppContext
from matins.operations import access
from matins_console.bodies import read_form
from matins_console.guard import App
from matins_console.pages.request_context import (
    SignedIn,
    address_of,
    cookie_name,
    require_same_site,
)
from matins_console.rendering import page

router = APIRouter()

_FORM_BYTES = 16 * 1024
# A browser reads `//host` and `/\host` as another site.
_OWN_PATH = re.compile(r"/(?![/\\])[^\s\x00-\x1f]*")


def ask_to_sign_in(request: Request, _: Exception) -> Response:
    return sign_in_page(
        request, 401, "/" if request.url.path == "/sign-out" else address_of(request)
    )


def sign_in_page(request: Request, status: int, onward: str, refusal: str = "") -> Response:
    settings = request.app.state.context.settings
    # It has to begin on the host that the provider comes back to, whose cookie holds it.
    provider = settings.oidc_issuer and f"{settings.console_url}/sign-in/sso"
    return page("sign_in.html", status, onward=onward, refusal=refusal, provider=provider)


def let_in(request: Request, session: str, lasts: timedelta, onward: str) -> Response:
    response = RedirectResponse(onward if _OWN_PATH.fullmatch(onward) else "/", 303)
    response.set_cookie(
        cookie_name(request),
        session,
        max_age=int(lasts.total_seconds()),
        httponly=True,
        samesite="lax",  # So that a link in a chat message opens signed in.
        secure="https" in (request.url.scheme, request.headers.get("x-forwarded-proto")),
    )
    return response


@router.get("/sign-in")
def by_link(request: Request, app: App, token: str = "") -> Response:
    return _by_token(request, app, token, "/") if token else sign_in_page(request, 200, "/")


@router.post("/sign-in")
async def by_form(request: Request, app: App) -> Response:
    require_same_site(request)
    form = await read_form(request, _FORM_BYTES)
    secret, onward = form.get("token", ""), form.get("onward", "/")
    return await run_in_threadpool(_by_token, request, app, secret, onward)


@router.post("/sign-out")
def sign_out(ctx: SignedIn) -> Response:
    access.close_session(ctx.app, ctx.session)
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(cookie_name(ctx.request))
    return response


def _by_token(request: Request, app: AppContext, secret: str, onward: str) -> Response:
    if (token := access.identify(app, secret.strip())) is None:
        return sign_in_page(request, 401, onward, "That token is not known, or has been revoked.")
    return let_in(request, access.open_session(app, token), access.SESSION_LASTS, onward)
