"""Named tokens for the console, each with a role."""

import hashlib
import re
import secrets
from datetime import timedelta
from typing import get_args

from matins.app_context import AppContext
from matins.db.system import audit, tokens
from matins.db.system.tokens import Role, Token
from matins.errors import MatinsError, NotFound, suggest

# Each may do all that the one before it may.
ROLES: tuple[Role, ...] = get_args(Role)
SESSION_LASTS = timedelta(days=7)


def create_token(app: AppContext, name: str, role: Role, *, by: str) -> str:
    """Its secret, which cannot be had again."""
    # No spaces or brackets, so that it cannot pass for someone who answered by a link.
    if not re.fullmatch(r"\w[\w.@+-]{0,99}", name):
        raise MatinsError("a token's name has up to 100 letters, digits and . @ + - _")
    secret = f"matins_{secrets.token_urlsafe(32)}"
    with app.db.transaction() as tx:
        if tokens.add(tx, name, role, _digest(secret), by) is None:
            raise MatinsError(f"there is already a token named {name}. Revoke it first.")
        audit.add(tx, by, "token", None, note=f"created {name}, as {role}")
    return secret


def revoke_token(app: AppContext, name: str, *, by: str) -> Token:
    with app.db.transaction() as tx:
        if (token := tokens.remove(tx, name)) is None:
            known = suggest(name, [each.name for each in tokens.listed(tx)])
            raise NotFound(f"there is no token {name!r}; {known}")
        audit.add(tx, by, "token", None, note=f"revoked {name}")
    return token


def identify(app: AppContext, secret: str) -> Token | None:
    return tokens.with_digest(app.db, _digest(secret))


def open_session(app: AppContext, token: Token) -> str:
    """A secret for a browser to hold in the token's place. It ends when the token does."""
    secret = secrets.token_urlsafe(32)
    tokens.add_session(app.db, _digest(secret), token.name, SESSION_LASTS)
    return secret


def identify_session(app: AppContext, secret: str) -> Token | None:
    return tokens.of_session(app.db, _digest(secret))


def close_session(app: AppContext, secret: str) -> None:
    tokens.remove_session(app.db, _digest(secret))


def may(token: Token, needs: Role) -> bool:
    return ROLES.index(token.role) >= ROLES.index(needs)


def _digest(secret: str) -> str:
    """A plain hash will do: the secret is 256 random bits, not a password."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
