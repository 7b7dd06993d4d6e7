"""The forms that have been sent to any console, so that each acts once."""

from matins.db.database import Sql


def claim(sql: Sql, digest: str) -> bool:
    """False if it has been sent before."""
    query = "INSERT INTO submissions (digest) VALUES (:digest) ON CONFLICT DO NOTHING RETURNING 1"
    return bool(sql.value(query, digest=digest))


def finish(sql: Sql, digest: str, onward: str) -> None:
    query = "UPDATE submissions SET onward = :onward WHERE digest = :digest"
    sql.execute(query, digest=digest, onward=onward)


def release(sql: Sql, digest: str) -> None:
    """For one that was refused."""
    sql.execute("DELETE FROM submissions WHERE digest = :digest", digest=digest)


def onward(sql: Sql, digest: str) -> str | None:
    page: str | None = sql.value("SELECT onward FROM submissions WHERE digest = :d", d=digest)
    return page
