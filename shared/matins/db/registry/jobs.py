"""Jobs and their versions. A version never changes once it is stored."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import ValidationError

from matins import credentials
from matins.db.database import Sql, Transaction
from matins.db.expressions import as_json, columns_of
from matins.db.tables import job_versions, jobs
from matins.definitions.job import Job
from matins.definitions.job_file import Definition
from matins.errors import DatabaseUnavailable, MatinsError, NotFound, suggest


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    job: Job
    instance_of: str | None = None

    @property
    def instance(self) -> str | None:
        return self.instance_of and self.name.removeprefix(f"{self.instance_of}.")

    @property
    def constants(self) -> dict[str, Any]:
        """The names that are the same in all of its templates."""
        return {"job": self.name, "instance": self.instance, "vars": self.job.vars}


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
    shared_vars: dict[str, Any]
    has_instances: bool
    instance_of: str | None
    made_from: int | None  # The version of that job.

    @property
    def from_file(self) -> bool:
        return not (self.restores or self.edited)

    @property
    def files(self) -> dict[str, str]:
        return {f"jobs/{self.name}.yaml": self.source} | self.includes

    def has_text_of(self, file: Definition) -> bool:
        return (self.source, self.includes) == (file.source, file.includes)

    def matches(self, file: Definition) -> bool:
        return self.has_text_of(file) and self.shared_vars == file.shared_vars


class Versions:
    """Reads job versions, and remembers the ones it has parsed."""

    _MOST = 16_384

    def __init__(self) -> None:
        self._parsed: dict[tuple[str, int], Version] = {}

    def get(self, sql: Sql, name: str, number: int) -> Version:
        if known := self._parsed.get((name, number)):
            return known
        spec, instance_of = sql.one(
            lambda spec, instance_of: (spec, instance_of),
            """SELECT spec, instance_of FROM (SELECT) one
               LEFT JOIN job_versions ON job = :name AND version = :number""",
            name=name,
            number=number,
        )
        try:
            version = Version(name, number, Job.model_validate(spec), instance_of)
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
        """Of a job that can run."""
        number = sql.value(
            "SELECT version FROM jobs WHERE name = :name AND removed_at IS NULL "
            "AND NOT has_instances",
            name=name,
        )
        if number is None:
            raise (
                name_one_of(name, found) if (found := instances(sql, name)) else unknown(sql, name)
            )
        return self.get(sql, name, number)


def names(sql: Sql) -> list[str]:
    """The removed ones too."""
    return sql.values("SELECT name FROM jobs ORDER BY name")


def secret_variables(sql: Sql) -> list[str]:
    """The removed jobs' too: their variables may well be set still."""
    return sql.values("SELECT DISTINCT unnest(secrets) FROM jobs WHERE secrets IS NOT NULL")


def is_applied(sql: Sql, name: str) -> bool:
    """Whether it has a current version that can run."""
    query = "SELECT removed_at IS NULL AND NOT has_instances FROM jobs WHERE name = :name"
    return bool(sql.value(query, name=name))


def instances(sql: Sql, name: str) -> list[str]:
    return sql.values(
        "SELECT name FROM jobs WHERE instance_of = :name AND removed_at IS NULL ORDER BY name",
        name=name,
    )


def files_of(sql: Sql, names: Collection[str]) -> dict[str, str]:
    """For each of these that is an instance, its job."""
    query = "SELECT name, instance_of FROM jobs WHERE name = ANY(:names) AND instance_of <> ''"
    return dict(sql.rows(lambda name, instance_of: (name, instance_of), query, names=[*names]))


def name_one_of(name: str, instances: Collection[str]) -> MatinsError:
    return MatinsError(f"{name} has instances, so name one of them, such as {min(instances)}")


def require_known(sql: Sql, name: str) -> None:
    """A removed job counts: it still has a history."""
    if not sql.value("SELECT true FROM jobs WHERE name = :name", name=name):
        raise unknown(sql, name)


def unknown(sql: Sql, name: str) -> MatinsError:
    if sql.value("SELECT removed_at FROM jobs WHERE name = :name", name=name):
        return NotFound(
            f"unknown job {name!r}: it has been removed. Put it back, and `matins apply`."
        )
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
        raise unknown(sql, name)
    return found


def history(sql: Sql, name: str) -> list[Stored]:
    require_known(sql, name)
    return sql.rows(Stored, _STORED.where(jobs.c.name == name).order_by(job_versions.c.version))


@dataclass(frozen=True)
class Applied:
    name: str
    version: int
    instance_of: str | None
    has_instances: bool
    removed: bool
    spec: str


def applied(sql: Sql, of: str | None = None, also: Sequence[str] = ()) -> list[Applied]:
    """The instances `of` a job, and the jobs that are `also` named. Or else every job."""
    return sql.rows(
        Applied,
        """SELECT name, j.version, j.instance_of, j.has_instances, spec::text,
                  removed_at IS NOT NULL AS removed
           FROM jobs j JOIN job_versions v ON (v.job, v.version) = (j.name, j.version)
           WHERE CAST(:of AS text) IS NULL OR j.instance_of = :of OR name = ANY(:also)
           ORDER BY name""",
        of=of,
        also=list(also),
    )


def spec_of(job: Job) -> str:
    """Only what the file says, so that an older worker can read a job that uses nothing new."""
    return json.dumps(job.model_dump(mode="json", exclude_unset=True))


def add_version(
    tx: Transaction, file: Definition, actor: str, restores: int | None = None, edited: bool = False
) -> int:
    """Of the job itself. Its instances are added apart."""
    jobs = file.jobs.values()
    row = _row(file.name, file.job) | {
        "has_instances": bool(file.instances),
        "tags": [tag for tag in file.job.tags if all(tag in job.tags for job in jobs)],
        "enabled": any(job.enabled for job in jobs),
    }
    texts = {"source": file.source, "includes": file.includes, "shared_vars": file.shared_vars}
    return _add(tx, [row], actor=actor, restores=restores, edited=edited, **texts)[file.name]


def add_instances(
    tx: Transaction, of: str, version: int, instances: dict[str, Job], actor: str
) -> dict[str, int]:
    rows = [_row(name, job) for name, job in instances.items()]
    return _add(tx, rows, actor=actor, instance_of=of, made_from=version)


def _row(name: str, job: Job) -> dict[str, Any]:
    return {
        "name": name,
        "has_instances": False,
        "review_by": job.review_by and job.review_by.isoformat(),
        "secrets": sorted(job.secret_variables) or None,
        "spec": spec_of(job),
        **{key: getattr(job, key) for key in ("owner", "tags", "description", "enabled", "lane")},
    }


def _add(tx: Transaction, rows: list[dict[str, Any]], **version: Any) -> dict[str, int]:
    """The number of each new version."""
    version = {"source": "", "restores": None, "edited": False} | version
    version = {"instance_of": None, "made_from": None} | version
    version |= {key: as_json(version.get(key, {})) for key in ("includes", "shared_vars")}
    added = tx.rows(
        lambda job, version: (job, version),
        """WITH given AS (
               SELECT * FROM json_to_recordset(:rows) AS _ (
                   name text, owner text, review_by date, secrets text[], tags text[],
                   description text, enabled boolean, has_instances boolean, spec text,
                   lane text)),
           job AS (
               INSERT INTO jobs (name, version, owner, review_by, secrets, tags, description,
                                 enabled, has_instances, instance_of, lane)
               SELECT name, 1, owner, review_by, secrets, tags, description,
                      enabled, has_instances, :instance_of, lane FROM given
               ON CONFLICT (name) DO UPDATE
               SET version = jobs.version + 1, applied_at = now(), removed_at = NULL,
                   lane = excluded.lane,
                   (owner, review_by, secrets, tags, description, enabled, has_instances,
                    instance_of) = (excluded.owner, excluded.review_by, excluded.secrets,
                    excluded.tags, excluded.description, excluded.enabled, excluded.has_instances,
                    excluded.instance_of)
               RETURNING name, version)
           INSERT INTO job_versions (job, version, spec, source, includes, shared_vars, actor,
                                     restores, edited, has_instances, instance_of, made_from)
           SELECT name, version, spec::json, :source, :includes, :shared_vars, :actor,
                  :restores, :edited, has_instances, :instance_of, :made_from
           FROM job JOIN given USING (name) RETURNING job, version""",
        rows=as_json(rows),
        **version,
    )
    return dict(added)


def remove(tx: Transaction, names: Sequence[str]) -> None:
    tx.execute("UPDATE jobs SET removed_at = now() WHERE name = ANY(:names)", names=list(names))
