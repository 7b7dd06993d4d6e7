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
class Token:
    name: str
    role: Role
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
    return sql.row(Token, sa.delete(tokens).where(tokens.c.name == name).returning(*_COLUMNS))


def add_session(sql: Sql, digest: str, token: str, lasts: timedelta) -> None:
    sql.execute(
        """INSERT INTO sessions (digest, token, expires_at)
           SELECT :digest, name, now() + :lasts FROM tokens WHERE name = :token""",
        digest=digest,
        token=token,
        lasts=lasts,
    )


def of_session(sql: Sql, digest: str) -> Token | None:
    query = _TOKENS.join_from(tokens, sessions, sessions.c.token == tokens.c.name)
    return sql.row(Token, query.where(sessions.c.digest == digest, sessions.c.expires_at > NOW))


def remove_session(sql: Sql, digest: str) -> None:
    sql.execute("DELETE FROM sessions WHERE digest = :digest", digest=digest)
