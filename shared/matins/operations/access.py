"""Who may use the console, and in which role: by a named token, or by single sign-on."""

import hashlib
import re
import secrets
from datetime import timedelta
from typing import get_args

from matins.app_context import AppContext
from matins.db.system import audit, tokens
from matins.db.system.tokens import Person, Role, Token
from matins.errors import MatinsError, NotFound, suggest

# Each may do all that the one before it may.
ROLES: tuple[Role, ...] = get_args(Role)
SESSION_LASTS = timedelta(days=7)
# A person's groups are only read as they sign in.
SIGN_ON_LASTS = timedelta(hours=12)
# No spaces or brackets, so that it cannot pass for someone who answered by a link.
_NAME = re.compile(r"\w[\w.@+'-]{0,99}")


def create_token(app: AppContext, name: str, role: Role, *, by: str) -> str:
    """Its secret, which cannot be had again."""
    if not _NAME.fullmatch(name):
        raise MatinsError("a token's name has up to 100 letters, digits and . @ + ' - _")
    secret = f"matins_{secrets.token_urlsafe(32)}"
    with app.db.transaction() as tx:
        if tokens.add(tx, name, role, _digest(secret), by) is None:
            raise MatinsError(f"there is already a token named {name}. Revoke it first.")
        tokens.note_let_in(tx, name)
        audit.add(tx, by, "token", None, note=f"created {name}, as {role}")
    return secret


def revoke_token(app: AppContext, name: str, *, by: str) -> Token | None:
    """Their sessions end too, and the links that were sent to them. None if they had no token."""
    people = [channel.person for channel in app.config().channels.values() if channel.person]
    with app.db.transaction() as tx:
        token, signed_in = tokens.remove(tx, name), tokens.remove_sessions_of(tx, name)
        if not (token or signed_in or name.lower() in map(str.lower, people)):
            known = suggest(name, [*people, *(each.name for each in tokens.listed(tx))])
            raise NotFound(f"there is no token {name!r}; {known}")
        tokens.note_revoked(tx, name)
        audit.add(tx, by, "token", None, note=f"revoked {name}")
    return token


def identify(app: AppContext, secret: str) -> Token | None:
    return tokens.with_digest(app.db, _digest(secret))


def open_session(app: AppContext, token: Token) -> str:
    """A secret for a browser to hold in the token's place. It ends when the token does."""
    secret = secrets.token_urlsafe(32)
    tokens.add_session(app.db, _digest(secret), token.name, SESSION_LASTS)
    return secret


def sign_on(app: AppContext, person: Person) -> str:
    """A session's secret, for someone whom the identity provider has vouched for."""
    if not _NAME.fullmatch(person.name):
        raise MatinsError(
            f"{person.name[:100]!r} cannot be a name here. Set MATINS_OIDC_NAME_CLAIM to a claim "
            "that has no spaces, such as email."
        )
    secret = secrets.token_urlsafe(32)
    with app.db.transaction() as tx:
        tokens.add_own_session(tx, _digest(secret), person, SIGN_ON_LASTS)
        tokens.note_let_in(tx, person.name)
        audit.add(tx, person.name, "sign in", None, note=f"as {person.role}")
    return secret


def identify_session(app: AppContext, secret: str) -> Person | None:
    return tokens.of_session(app.db, _digest(secret))


def close_session(app: AppContext, secret: str) -> None:
    tokens.remove_session(app.db, _digest(secret))


def may(person: Person, needs: Role) -> bool:
    return ROLES.index(person.role) >= ROLES.index(needs)


def _digest(secret: str) -> str:
    """A plain hash will do: the secret is 256 random bits, not a password."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
