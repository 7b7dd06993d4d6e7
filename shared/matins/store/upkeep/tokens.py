"""Who may use the console. Of a token or a session, only the hash is kept."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from matins.store.database import Sql

Role = Literal["viewer", "approver", "admin"]


@dataclass(frozen=True)
class Token:
    name: str
    role: Role
    created_at: datetime
    created_by: str


_COLUMNS = "name, role, created_at, created_by"


def add(sql: Sql, name: str, role: Role, digest: str, by: str) -> Token | None:
    """None if the name is taken."""
    return sql.row(
        Token,
        f"""INSERT INTO tokens (name, role, digest, created_by)
            VALUES (%(name)s, %(role)s, %(digest)s, %(by)s)
            ON CONFLICT DO NOTHING RETURNING {_COLUMNS}""",
        name=name,
        role=role,
        digest=digest,
        by=by,
    )


def with_digest(sql: Sql, digest: str) -> Token | None:
    return sql.row(Token, f"SELECT {_COLUMNS} FROM tokens WHERE digest = %(it)s", it=digest)


def listed(sql: Sql) -> list[Token]:
    return sql.rows(Token, f"SELECT {_COLUMNS} FROM tokens ORDER BY name")


def remove(sql: Sql, name: str) -> Token | None:
    return sql.row(Token, f"DELETE FROM tokens WHERE name = %(it)s RETURNING {_COLUMNS}", it=name)


def add_session(sql: Sql, digest: str, token: str, lasts: timedelta) -> None:
    sql.execute(
        """INSERT INTO sessions (digest, token, expires_at)
           SELECT %(digest)s, name, now() + %(lasts)s FROM tokens WHERE name = %(token)s""",
        digest=digest,
        token=token,
        lasts=lasts,
    )


def of_session(sql: Sql, digest: str) -> Token | None:
    return sql.row(
        Token,
        f"""SELECT {_COLUMNS} FROM tokens JOIN sessions s ON s.token = name
            WHERE s.digest = %(digest)s AND expires_at > now()""",
        digest=digest,
    )


def remove_session(sql: Sql, digest: str) -> None:
    sql.execute("DELETE FROM sessions WHERE digest = %(digest)s", digest=digest)
