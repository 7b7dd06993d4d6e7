"""Jobs and their versions. A version never changes once it is stored."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa
from pydantic import ValidationError

from matins import credentials
from matins.db.database import Sql, Transaction
from matins.db.expressions import (
    as_json,
    columns_of,
)
from matins.db.tables import job_versions, jobs
from matins.definitions.job import Job
from matins.definitions.job_files import JobFile
from matins.errors import DatabaseUnavailable, MatinsError, NotFound, suggest


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    job: Job


@dataclass(frozen=True)
class Stored:
    name: str
    version: int
    source: str
    includes: dict[str, str]
    removed: bool
    created_at: datetime
    actor: str | None
    restores: int | None
    edited: bool  # It is an edit, or a copy of one.

    @property
    def from_file(self) -> bool:
        return not (self.restores or self.edited)

    @property
    def files(self) -> dict[str, str]:
        return {f"jobs/{self.name}.yaml": self.source} | self.includes

    def matches(self, file: JobFile) -> bool:
        return (self.source, self.includes) == (file.document.text, file.includes)


class Versions:
    """Reads job versions, and remembers the ones it has parsed."""

    _MOST = 4096

    def __init__(self) -> None:
        self._parsed: dict[tuple[str, int], Version] = {}

    def get(self, sql: Sql, name: str, number: int) -> Version:
        if known := self._parsed.get((name, number)):
            return known
        spec = sql.value(
            "SELECT spec FROM job_versions WHERE job = :name AND version = :number",
            name=name,
            number=number,
        )
        try:
            version = Version(name, number, Job.model_validate(spec))
        except ValidationError as error:
            first = error.errors()[0]
            raise MatinsError(
                f"cannot read version {number} of the job {name!r} "
                f"({'.'.join(map(str, first['loc']))}: {first['msg']}). "
                "Upgrade this process, or change the file and run `matins apply`."
            ) from None
        credentials.declare(version.job.secret_variables)
        if len(self._parsed) >= self._MOST:
            self._parsed.clear()
        self._parsed[name, number] = version
        return version

    def readable(self, sql: Sql, name: str, number: int | None = None) -> Version | None:
        """For work that must go on even if the job is removed, or beyond this process to read."""
        try:
            return self.current(sql, name) if number is None else self.get(sql, name, number)
        except DatabaseUnavailable:
            raise
        except MatinsError:
            return None

    def current(self, sql: Sql, name: str) -> Version:
        number = sql.value(
            "SELECT version FROM jobs WHERE name = :name AND removed_at IS NULL", name=name
        )
        if number is None:
            raise _unknown(sql, name)
        return self.get(sql, name, number)


def names(sql: Sql) -> list[str]:
    """The removed ones too."""
    return sql.values("SELECT name FROM jobs ORDER BY name")


def secret_variables(sql: Sql) -> list[str]:
    """The removed jobs' too: their variables may well be set still."""
    return sql.values("SELECT DISTINCT unnest(secrets) FROM jobs WHERE secrets IS NOT NULL")


def is_applied(sql: Sql, name: str) -> bool:
    return bool(sql.value("SELECT removed_at IS NULL FROM jobs WHERE name = :name", name=name))


def require_known(sql: Sql, name: str) -> None:
    """A removed job counts: it still has a history."""
    if not sql.value("SELECT true FROM jobs WHERE name = :name", name=name):
        raise _unknown(sql, name)


def _unknown(sql: Sql, name: str) -> MatinsError:
    hint = suggest(name, sql.values("SELECT name FROM jobs WHERE removed_at IS NULL"))
    stop = "" if hint.endswith("?") else "."
    return NotFound(f"unknown job {name!r}; {hint}{stop} A new job file needs `matins apply`.")


_STORED = sa.select(
    jobs.c.name, jobs.c.removed_at.is_not(None).label("removed"), *columns_of(job_versions, Stored)
).join_from(jobs, job_versions, job_versions.c.job == jobs.c.name)
_CURRENT = _STORED.where(job_versions.c.version == jobs.c.version)


def stored(sql: Sql) -> dict[str, Stored]:
    """Each job's current version."""
    return {row.name: row for row in sql.rows(Stored, _CURRENT)}


def latest(sql: Sql, name: str) -> Stored:
    if (found := sql.row(Stored, _CURRENT.where(jobs.c.name == name))) is None:
        raise _unknown(sql, name)
    return found


def history(sql: Sql, name: str) -> list[Stored]:
    require_known(sql, name)
    return sql.rows(Stored, _STORED.where(jobs.c.name == name).order_by(job_versions.c.version))


def add_version(
    tx: Transaction,
    name: str,
    source: str,
    includes: dict[str, str],
    job: Job,
    actor: str,
    restores: int | None = None,
    edited: bool = False,
) -> int:
    number: int = tx.value(
        """WITH job AS (
               INSERT INTO jobs (name, version, owner, review_by, secrets)
               VALUES (:name, 1, :owner, :review_by, CAST(:secrets AS text[]))
               ON CONFLICT (name) DO UPDATE
               SET version = jobs.version + 1, applied_at = now(), removed_at = NULL,
                   owner = excluded.owner, review_by = excluded.review_by,
                   secrets = excluded.secrets
               RETURNING version)
           INSERT INTO job_versions (job, version, source, includes, spec, actor, restores, edited)
           SELECT :name, version, :source, :includes, :spec, :actor, :restores,
                  :edited
           FROM job RETURNING version""",
        name=name,
        owner=job.owner,
        review_by=job.review_by,
        secrets=sorted(job.secret_variables) or None,
        source=source,
        actor=actor,
        restores=restores,
        edited=edited,
        includes=as_json(includes),
        # Only what the file says, so that an older worker can read a job that uses nothing new.
        spec=as_json(job.model_dump(mode="json", exclude_unset=True)),
    )
    return number


def remove(tx: Transaction, name: str) -> None:
    tx.execute("UPDATE jobs SET removed_at = now() WHERE name = :name", name=name)
