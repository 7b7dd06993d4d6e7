"""Which jobs a command is about: one, one with all its instances, or those with some tags."""

from collections.abc import Sequence
from dataclasses import dataclass

from matins.db.database import Sql
from matins.db.registry import jobs
from matins.errors import NotFound, suggest


@dataclass(frozen=True)
class Selector:
    """With neither, it is every job."""

    job: str | None = None
    tags: Sequence[str] = ()  # A job must have them all.

    def __bool__(self) -> bool:
        return self.job is not None or bool(self.tags)

    def __str__(self) -> str:
        tagged = f"tagged {' and '.join(self.tags)}" if self.tags else ""
        return f"{self.job or 'the jobs'} {tagged}".strip()


EVERY = Selector()


@dataclass(frozen=True)
class Selected:
    name: str
    removed: bool
    has_instances: bool
    enabled: bool
    lingers: bool  # It is removed, and has runs in flight.

    @property
    def can_run(self) -> bool:
        return not (self.removed or self.has_instances)


def select(sql: Sql, selector: Selector) -> list[Selected]:
    """In the order of their names, the removed ones too. Raises NotFound if there is none."""
    found = sql.rows(
        Selected,
        """SELECT name, removed_at IS NOT NULL AS removed, has_instances, enabled,
                  removed_at IS NOT NULL AND EXISTS (
                      SELECT FROM runs WHERE job = jobs.name AND finished_at IS NULL) AS lingers
           FROM jobs
           WHERE (CAST(:job AS text) IS NULL OR name = :job OR instance_of = :job)
           AND tags @> CAST(:tags AS text[]) ORDER BY name""",
        job=selector.job,
        tags=list(selector.tags),
    )
    if selector and not found:
        raise _nothing_selected(sql, selector)
    return found


def names(sql: Sql, selector: Selector) -> list[str] | None:
    """For looking at history. None stands for every job."""
    return [each.name for each in select(sql, selector)] if selector else None


def applied(sql: Sql, selector: Selector) -> list[Selected]:
    """For acting on. A removed job counts only if it is named, or has runs in flight."""
    every = select(sql, selector)
    found = [j for j in every if not j.removed or j.lingers or j.name == selector.job]
    if not found:
        raise _nothing_selected(sql, selector)
    return found


def _nothing_selected(sql: Sql, selector: Selector) -> NotFound:
    if selector.job is not None:
        jobs.require_known(sql, selector.job)
    known = sql.values("SELECT DISTINCT unnest(tags) FROM jobs WHERE removed_at IS NULL")
    for tag in (tag for tag in selector.tags if tag not in known):
        return NotFound(f"no job has the tag {tag!r}; {suggest(tag, known)}")
    return NotFound(f"{selector}: there are none. A job must have every tag that is given")


def tags(sql: Sql) -> list[tuple[str, str]]:
    """Each job that can run, with each of its tags."""
    return sql.rows(
        lambda name, tag: (name, tag),
        """SELECT DISTINCT name, unnest(tags) AS tag FROM jobs
           WHERE removed_at IS NULL AND NOT has_instances ORDER BY name, tag""",
    )
