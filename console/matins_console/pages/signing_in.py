"""Trading a token for a session's cookie."""

import re

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from matins.app_context import AppContext
from matins.operations import access
from matins_console.bodies import read_form
from matins_console.guard import App
from matins_console.pages.request_context import SignedIn, cookie_name, require_same_site
from matins_console.rendering import page

router = APIRouter()

_FORM_BYTES = 16 * 1024
# A browser reads `//host` and `/\host` as another site.
_OWN_PATH = re.compile(r"/(?![/\\])[^\s\x00-\x1f]*")


def ask_for_token(request: Request, _: Exception | None = None) -> Response:
    onward = request.url.path + (f"?{request.url.query}" if request.url.query else "")
    onward = "/" if request.url.path == "/sign-out" else onward
    return page("sign_in.html", 401, onward=onward, refused=False)


@router.get("/sign-in")
def by_link(request: Request, app: App, token: str = "") -> Response:
    if not token:
        return page("sign_in.html", 200, onward="/", refused=False)
    return _sign_in(request, app, token, "/")


@router.post("/sign-in")
async def by_form(request: Request, app: App) -> Response:
    require_same_site(request)
    form = await read_form(request, _FORM_BYTES)
    secret, onward = form.get("token", ""), form.get("onward", "/")
    return await run_in_threadpool(_sign_in, request, app, secret, onward)


@router.post("/sign-out")
def sign_out(ctx: SignedIn) -> Response:
    access.close_session(ctx.app, ctx.session)
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(cookie_name(ctx.request))
    return response


def _sign_in(request: Request, app: AppContext, secret: str, onward: str) -> Response:
    if (token := access.identify(app, secret.strip())) is None:
        return page("sign_in.html", 401, onward=onward, refused=True)
    response = RedirectResponse(onward if _OWN_PATH.fullmatch(onward) else "/", 303)
    response.set_cookie(
        cookie_name(request),
        access.open_session(app, token),
        max_age=int(access.SESSION_LASTS.total_seconds()),
        httponly=True,
        samesite="lax",  # So that a link in a chat message opens signed in.
        secure="https" in (request.url.scheme, request.headers.get("x-forwarded-proto")),
    )
    return response
