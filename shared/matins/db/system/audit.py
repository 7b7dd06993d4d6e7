"""Who did what, and when. It is never pruned."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from matins.db.database import Sql
from matins.db.expressions import columns_of
from matins.db.registry.jobs import files_of
from matins.db.tables import audit


@dataclass(frozen=True)
class Action:
    id: int
    at: datetime
    actor: str
    action: str
    job: str | None
    run_id: str | None
    note: str | None


@dataclass(frozen=True)
class Search:
    actor: str = ""  # A part of the name.
    action: str = ""
    words: str = ""  # In the note.
    before: int | None = None  # An id.


def add(
    sql: Sql,
    actor: str,
    action: str,
    job: str | None,
    *,
    run_id: str | None = None,
    note: str | None = None,
) -> None:
    sql.execute(
        """INSERT INTO audit (actor, action, job, run_id, note)
           VALUES (:actor, :action, :job, :run_id, :note)""",
        actor=actor,
        action=action,
        job=job,
        run_id=run_id,
        note=note,
    )


def newest(
    sql: Sql, jobs: list[str] | None, limit: int, search: Search | None = None
) -> list[Action]:
    """An instance shares the versions of its job, and the whole fleet's switch."""
    c, search = audit.c, search or Search()
    query = sa.select(*columns_of(audit, Action)).order_by(c.id.desc()).limit(limit)
    if jobs is not None:
        files = {*files_of(sql, jobs).values()}
        of_file = c.job.in_(files) & c.action.in_(("apply", "edit", "rollback"))
        query = query.where(
            (c.job == sa.any_(sa.literal([*jobs, "*"], sa.ARRAY(sa.Text)))) | of_file
        )
    for column, words in ((c.actor, search.actor), (c.note, search.words)):
        query = query.where(column.icontains(words, autoescape=True)) if words else query
    query = query.where(c.action == search.action) if search.action else query
    return sql.rows(Action, query.where(c.id < search.before) if search.before else query)
