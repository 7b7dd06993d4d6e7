"""Signing in through an OpenID Connect provider: the code flow, with PKCE."""

import os
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

import httpx2
import structlog
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from joserfc.errors import JoseError
from starlette.middleware.sessions import SessionMiddleware

from matins.db.system.tokens import Person, Role
from matins.errors import DatabaseUnavailable, MatinsError, describe, suggest
from matins.operations import access
from matins.settings import Settings
from matins.tls import tls_context
from matins_console.guard import App
from matins_console.pages.signing_in import let_in, sign_in_page

log = structlog.get_logger()
router = APIRouter(prefix="/sign-in/sso")

_SECONDS_TO_SIGN_IN = 900
_FAULTS = (AuthlibBaseError, JoseError, httpx2.HTTPError, ValueError, LookupError, RuntimeError)


def set_up(pages: FastAPI, settings: Settings) -> None:
    """Raises MatinsError if it is asked for, and a setting is missing or wrong."""
    for fault in _faults(settings):
        raise MatinsError(fault)
    if not settings.oidc_issuer:
        return
    options = {"code_challenge_method": "S256", "timeout": 10, "verify": tls_context()}
    pages.state.provider = OAuth().register(
        "provider",
        client_id=settings.oidc_client_id,
        client_secret=settings.oidc_client_secret,
        server_metadata_url=f"{settings.oidc_issuer}/.well-known/openid-configuration",
        client_kwargs={"scope": settings.oidc_scopes, **options},
    )
    pages.include_router(router)
    # It holds only a sign-in that is under way, and any of the consoles can read it.
    pages.add_middleware(
        SessionMiddleware,
        secret_key=f"sign-on {settings.link_secret}",
        session_cookie="matins_sign_on",
        path=router.prefix,
        max_age=_SECONDS_TO_SIGN_IN,
        https_only=str(settings.console_url).startswith("https:"),
    )


def _faults(settings: Settings) -> Iterator[str]:
    known = [f"MATINS_{name.upper()}" for name in Settings.model_fields if "oidc" in name]
    for name in (name for name in os.environ if name.startswith("MATINS_OIDC_")):
        if name not in known:
            yield f"there is no setting {name}; {suggest(name, known)}"
    if not (settings.oidc_issuer or settings.oidc_client_id):
        return
    needed = ("oidc_issuer", "oidc_client_id", "oidc_client_secret", "console_url", "link_secret")
    for name in (name for name in needed if not getattr(settings, name)):
        yield f"for single sign-on, set MATINS_{name.upper()} too"
    if urlsplit(str(settings.console_url)).path:
        yield "for single sign-on, MATINS_CONSOLE_URL must be a host of its own, with no path"
    if "openid" not in settings.oidc_scopes.split():
        yield "MATINS_OIDC_SCOPES must include openid, and have spaces between the scopes"
    if not any(_groups_by_role(settings).values()):
        yield "nobody could sign in: name groups in MATINS_OIDC_ADMINS, _APPROVERS or _VIEWERS"


@router.get("")
async def begin(request: Request, app: App, onward: str = "/") -> Response:
    request.session["onward"] = onward[:1000]
    back = f"{app.settings.console_url}{router.prefix}/callback"
    try:
        response: Response = await request.app.state.provider.authorize_redirect(request, back)
    except _FAULTS as error:
        return _failed(request, onward, error)
    return response


@router.get("/callback")
async def finish(request: Request, app: App) -> Response:
    provider, settings = request.app.state.provider, app.settings
    onward = request.session.pop("onward", "/")
    try:
        token = await provider.authorize_access_token(request)
        claims = dict(token["userinfo"])
        wanted = {settings.oidc_name_claim, settings.oidc_groups_claim}
        if wanted - claims.keys() and "userinfo_endpoint" in provider.server_metadata:
            if (more := dict(await provider.userinfo(token=token)))["sub"] != claims["sub"]:
                raise ValueError("the provider's userinfo is about someone else")
            claims = more | claims
    except _FAULTS as error:
        return _failed(request, onward, error)
    try:
        session = await run_in_threadpool(access.sign_on, app, _person(settings, claims))
    except DatabaseUnavailable:
        raise
    except MatinsError as error:
        log.info("sign-in refused", why=str(error))
        return sign_in_page(request, 403, onward, str(error))
    return let_in(request, session, access.SIGN_ON_LASTS, onward)


def _person(settings: Settings, claims: Mapping[str, Any]) -> Person:
    claim = settings.oidc_name_claim
    if not isinstance(name := claims.get(claim), str):
        fix = "An admin can ask for it in MATINS_OIDC_SCOPES, or set MATINS_OIDC_NAME_CLAIM."
        raise MatinsError(f"The provider did not send your `{claim}`. {fix}")
    if claim == "email" and str(claims.get("email_verified")).lower() == "false":
        raise MatinsError(f"The provider has not verified {name}. Verify it there first.")
    given = claims.get(settings.oidc_groups_claim) or []
    groups = {*map(str, given if isinstance(given, list) else [given])}
    for role, allowed in _groups_by_role(settings).items():
        if allowed & {*groups, "*"}:
            return Person(name, role)
    sent = ", ".join(sorted(groups)[:20]) or f"none, in the claim `{settings.oidc_groups_claim}`"
    raise MatinsError(f"{name} is in no group that has a role here. The provider sent: {sent}.")


def _groups_by_role(settings: Settings) -> dict[Role, set[str]]:
    """The highest role first."""
    lists: dict[Role, str] = {
        "admin": settings.oidc_admins,
        "approver": settings.oidc_approvers,
        "viewer": settings.oidc_viewers,
    }
    return {role: {*map(str.strip, names.split(","))} - {""} for role, names in lists.items()}


def _failed(request: Request, onward: str, error: Exception) -> Response:
    """The caller may be anyone, so the cause stays in the log."""
    log.warning("sign-in failed", error=describe(error))
    why = "Single sign-on did not go through. Try again, or see the console's log for why."
    return sign_in_page(request, 502 if isinstance(error, httpx2.HTTPError) else 401, onward, why)
