"""Saves a new version of a job that comes from no file, after the checks of `matins check`."""

from pydantic import BaseModel, ConfigDict

from matins.app_context import AppContext
from matins.db.database import Sql
from matins.db.registry import jobs, skills
from matins.db.system import audit
from matins.definitions.doubts import doubts
from matins.definitions.job_file import JobFile
from matins.definitions.job_files import read_job
from matins.definitions.references import config_faults, skill_faults
from matins.errors import InvalidWorkspace, MatinsError, Outdated, Problem
from matins.operations.revisions.storing import Change, store
from matins.operations.revisions.versions import faults_among, in_use, numbered
from matins.payloads import check_size
from matins.redaction import MASK, redact

CONFLICT = "<<<<<<< yours"  # How a merge marks the lines that two people have changed.


class Draft(BaseModel):
    """A job's text, and that of the files it includes, as changed from version `base`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    base: int
    source: str
    includes: dict[str, str] = {}

    @property
    def has_conflict(self) -> bool:
        return any(CONFLICT in text for text in (self.source, *self.includes.values()))


def draft_of(app: AppContext, job: str, version: int | None = None) -> Draft:
    stored = in_use(app.db, job)
    if version not in (None, stored.version):
        stored = numbered(jobs.history(app.db, job), version or 0)
    return Draft(base=stored.version, source=stored.source, includes=stored.includes)


def save(app: AppContext, job: str, draft: Draft, *, by: str) -> Change:
    with app.db.transaction() as tx:
        tx.serialize("apply")
        current = in_use(tx, job)
        if draft.base != current.version:
            raise Outdated(
                f"{current.actor} has stored version {current.version} since you began from "
                f"version {draft.base}. Look at the difference, since saving again can undo it."
            )
        file = _checked(app, tx, current, draft)
        if current.matches(file):
            return Change(job, current.version, "unchanged")
        version, _ = store(tx, app, file, by, edited=True)
        audit.add(tx, by, "edit", job, note=f"v{version}")
    return Change(job, version, "edited")


def check(app: AppContext, job: str, draft: Draft) -> JobFile:
    """What saving it would store."""
    return _checked(app, app.db, in_use(app.db, job), draft)


def warnings(app: AppContext, job: str) -> list[str]:
    """What `matins check` would warn of in the version in use, if that can be read here."""
    try:
        return [*map(str, doubts(check(app, job, draft_of(app, job))))]
    except MatinsError:
        return []


def _checked(app: AppContext, sql: Sql, current: jobs.Stored, draft: Draft) -> JobFile:
    if draft.has_conflict:
        raise Outdated(
            f"You and {current.actor} have changed the same part. In the YAML it is between "
            "<<<<<<< and >>>>>>>: keep what is right, delete the markers, and save."
        )
    for path in draft.includes.keys() - current.includes.keys():
        raise MatinsError(f"the job includes no file {path}. Add new files with `matins apply`.")
    texts = current.files | {f"jobs/{current.name}.yaml": draft.source} | draft.includes
    source, *rest = (_as_read(app, path, text, current.files[path]) for path, text in texts.items())
    held = dict(zip(current.includes, rest, strict=True))
    # This process may not have the environment that the job was applied with.
    shared_vars = app.config().vars | current.shared_vars
    file = read_job(app.settings, current.name, source, held, shared_vars)

    at_fault, config = file.document.problem, app.config()
    problems = file.problems(lambda _, job: config_faults(job, config))
    for at, fault in skill_faults(file.job, skills.catalogue(sql)):
        stale = " (A new skill is known here after `matins apply`.)" * ("unknown skill" in fault)
        problems.append(at_fault(at, fault + stale))
    for name, at, fault in faults_among(app, sql, file):
        own = name == file.name
        problems.append(at_fault(at, fault) if own else Problem(f"jobs/{name}.yaml", None, fault))
    if problems:
        raise InvalidWorkspace(*dict.fromkeys(problems))
    return file


def _as_read(app: AppContext, path: str, text: str, before: str) -> str:
    """As it would come back from a file, so that an exported edit equals its version."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    try:
        check_size(len(text.encode()), app.settings.max_file_bytes)
    except ValueError as error:
        raise InvalidWorkspace(Problem(path, None, f"it cannot be stored: {error}")) from None
    if redact(text).count(MASK) > redact(before).count(MASK):
        why = "it has a secret in it. Give that to a skill through the environment."
        raise InvalidWorkspace(Problem(path, None, why))
    return text
