"""Who is calling, and whether their role is enough."""

from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from matins.app_context import AppContext
from matins.db.system.tokens import Person, Role
from matins.operations import access

Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def _app(request: Request) -> AppContext:
    app: AppContext = request.app.state.context
    return app


App = Annotated[AppContext, Depends(_app)]


def require(person: Person, role: Role) -> None:
    if not access.may(person, role):
        raise HTTPException(403, f"This needs the role {role}, and {person.name} is {person.role}.")


def needs(role: Role) -> Any:
    """A dependency that gives the token's name, which is who the audit log says has acted."""

    def caller(app: App, given: Credentials) -> str:
        if not (token := given and access.identify(app, given.credentials)):
            why = "Send a token from `matins tokens create`, as `Authorization: Bearer TOKEN`."
            why = f"That token is unknown, or revoked. {why}" if given else why
            raise HTTPException(401, why, {"WWW-Authenticate": "Bearer"})
        require(token, role)
        return token.name

    return Depends(caller)


VIEWER = needs("viewer")
Approver = Annotated[str, needs("approver")]
Admin = Annotated[str, needs("admin")]
