"""Who may use the console. Of a token or a session, only the hash is kept."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert as upsert

from matins.db.database import Sql
from matins.db.expressions import (
    NOW,
    columns_of,
)
from matins.db.tables import sessions, tokens

Role = Literal["viewer", "approver", "admin"]


@dataclass(frozen=True)
class Person:
    name: str
    role: Role


@dataclass(frozen=True)
class Token(Person):
    created_at: datetime
    created_by: str


_COLUMNS = columns_of(tokens, Token)
_TOKENS = sa.select(*_COLUMNS)


def add(sql: Sql, name: str, role: Role, digest: str, by: str) -> Token | None:
    """None if the name is taken."""
    new = upsert(tokens).values(name=name, role=role, digest=digest, created_by=by)
    return sql.row(Token, new.on_conflict_do_nothing().returning(*_COLUMNS))


def with_digest(sql: Sql, digest: str) -> Token | None:
    return sql.row(Token, _TOKENS.where(tokens.c.digest == digest))


def listed(sql: Sql) -> list[Token]:
    return sql.rows(Token, _TOKENS.order_by(tokens.c.name))


def remove(sql: Sql, name: str) -> Token | None:
    """In any case, since `approvers` takes all of those for one person."""
    theirs = sa.delete(tokens).where(sa.func.lower(tokens.c.name) == sa.func.lower(name))
    return next(iter(sql.rows(Token, theirs.returning(*_COLUMNS))), None)


def add_session(sql: Sql, digest: str, token: str, lasts: timedelta) -> None:
    sql.execute(
        """INSERT INTO sessions (digest, token, expires_at)
           SELECT :digest, name, now() + :lasts FROM tokens WHERE name = :token""",
        digest=digest,
        token=token,
        lasts=lasts,
    )


def add_own_session(sql: Sql, digest: str, person: Person, lasts: timedelta) -> None:
    """One that rests on no token."""
    sql.execute(sa.insert(sessions).values(digest=digest, **vars(person), expires_at=NOW + lasts))


def of_session(sql: Sql, digest: str) -> Person | None:
    return sql.row(
        Person,
        """SELECT coalesce(t.name, s.name) AS name, coalesce(t.role, s.role) AS role
           FROM sessions s LEFT JOIN tokens t ON t.name = s.token
           WHERE s.digest = :digest AND expires_at > now()""",
        digest=digest,
    )


def remove_session(sql: Sql, digest: str) -> None:
    sql.execute("DELETE FROM sessions WHERE digest = :digest", digest=digest)


def remove_sessions_of(sql: Sql, name: str) -> bool:
    query = "DELETE FROM sessions WHERE lower(name) = lower(:name) RETURNING 1"
    return bool(sql.values(query, name=name))


def note_revoked(sql: Sql, name: str) -> None:
    sql.execute(
        """INSERT INTO revocations VALUES (lower(:name), now(), true)
           ON CONFLICT (name) DO UPDATE SET at = now(), stands = true""",
        name=name,
    )


def note_let_in(sql: Sql, name: str) -> None:
    sql.execute("UPDATE revocations SET stands = false WHERE name = lower(:name)", name=name)


def was_revoked(sql: Sql, name: str, since: datetime) -> bool:
    """Or is so still."""
    query = "SELECT stands OR at >= :since FROM revocations WHERE name = lower(:name)"
    return bool(sql.value(query, name=name, since=since))
