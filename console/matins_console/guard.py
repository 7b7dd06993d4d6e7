"""Who is calling, and whether their role is enough."""

from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from matins import access
from matins.fleet import Fleet
from matins.store.upkeep.tokens import Role, Token

Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def _fleet(request: Request) -> Fleet:
    fleet: Fleet = request.app.state.fleet
    return fleet


TheFleet = Annotated[Fleet, Depends(_fleet)]


def require(token: Token, role: Role) -> None:
    if not access.may(token, role):
        raise HTTPException(403, f"This needs the role {role}, and {token.name} is {token.role}.")


def needs(role: Role) -> Any:
    """A dependency that gives the token's name, which is who the audit log says has acted."""

    def caller(fleet: TheFleet, given: Credentials) -> str:
        if not (token := given and access.identify(fleet, given.credentials)):
            why = "Send a token from `matins tokens create`, as `Authorization: Bearer TOKEN`."
            raise HTTPException(401, why, {"WWW-Authenticate": "Bearer"})
        require(token, role)
        return token.name

    return Depends(caller)


VIEWER = needs("viewer")
Approver = Annotated[str, needs("approver")]
Admin = Annotated[str, needs("admin")]
