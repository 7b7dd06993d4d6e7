"""Each job's findings. Change them only after `lock`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert as upsert

from matins.db.database import Sql, Transaction
from matins.db.expressions import NOW, columns_of, const, id_starts_with, param
from matins.db.tables import findings, job_status, jobs
from matins.findings import SEVERITIES, Stated


@dataclass(frozen=True, kw_only=True)
class Finding(Stated):
    """The migration describes the less obvious columns."""

    id: str
    job: str
    scope: str
    state: Literal["open", "acknowledged", "resolved"]
    step: str
    run_id: str
    first_seen: datetime
    last_seen: datetime
    raised_at: datetime
    noticed_at: datetime
    escalated_to: list[str]
    misses: int = 0
    due_at: datetime | None = None
    resolved_at: datetime | None = None
    handled_by: str | None = None
    muted_until: datetime | None = None  # By itself or with its job, and only while that lasts.

    def as_json(self) -> dict[str, Any]:
        """As commands, the API and messages have it."""
        times = {name: getattr(self, name) for name in _TIMES}
        return (
            {name: getattr(self, name) for name in _SHOWN}
            | {"scope": self.scope or None, "run": self.run_id}
            | {"state": "muted" if self.muted_until and not self.resolved_at else self.state}
            | {name: time and time.isoformat() for name, time in times.items()}
        )


_SHOWN = ("id", "job", "subject", "severity", "summary", "evidence", "unverified", "handled_by")
_TIMES = ("first_seen", "last_seen", "resolved_at", "muted_until")

_c = findings.c
_UNRESOLVED = _c.resolved_at.is_(None)
_MUTE_ENDS = sa.func.greatest(_c.muted_until, job_status.c.muted_until)
_MUTED_UNTIL = sa.case((_MUTE_ENDS > NOW, _MUTE_ENDS)).label("muted_until")
_SAVED = [column for column in columns_of(findings, Finding) if column.key != "muted_until"]
_WITH_MUTES = findings.outerjoin(job_status, job_status.c.job == _c.job)
_RANK = sa.case({name: rank for rank, name in enumerate(SEVERITIES)}, value=_c.severity)
_FINDINGS = (
    sa.select(*_SAVED, _MUTED_UNTIL)
    .select_from(_WITH_MUTES)
    .order_by(_c.resolved_at.desc().nulls_first(), _RANK.desc(), _c.first_seen, _c.name)
)
_OF_SCOPE = _FINDINGS.where(
    _c.job == param("job"),
    _c.scope == param("scope"),
    _UNRESOLVED | (_c.name == sa.any_(param("names", sa.ARRAY(sa.Text)))),
)
_IS_APPLIED = sa.exists().where(jobs.c.name == _c.job, jobs.c.removed_at.is_(None))


def lock(tx: Transaction, job: str, scope: str, also: Iterable[str] = ()) -> list[Finding]:
    """The scope's unresolved findings, and those with these names."""
    tx.serialize("findings", job, scope)
    return tx.rows(Finding, _OF_SCOPE, job=job, scope=scope, names=list(also))


def save(tx: Transaction, changed: Sequence[Finding]) -> None:
    if changed:
        rows = [{c.key: getattr(each, str(c.key)) for c in (*_SAVED, _c.name)} for each in changed]
        new = upsert(findings).values(rows)
        again = {str(column.key): new.excluded[str(column.key)] for column in _SAVED}
        tx.execute(new.on_conflict_do_update(index_elements=[_c.id], set_=again))


def delete(tx: Transaction, id: str) -> None:
    tx.execute(sa.delete(findings).where(_c.id == id))


def abandoned(sql: Sql, age: timedelta, limit: int) -> list[Finding]:
    """The unresolved ones that no run has seen for so long, or whose job was removed."""
    unseen = _c.last_seen < NOW - sa.literal(age, sa.Interval)
    return sql.rows(Finding, _FINDINGS.where(_UNRESOLVED, unseen | ~_IS_APPLIED).limit(limit))


def get(sql: Sql, ids: Iterable[str]) -> list[Finding]:
    return sql.rows(Finding, _FINDINGS.where(_c.id.in_(list(ids))))


def as_claimed(sql: Sql, job: str, lock_name: str, key: str) -> list[dict[str, Any]] | None:
    """The `open_findings` of a run that was claimed now."""
    query = "SELECT open_findings(:job, :lock_name, :key)"
    found: list[dict[str, Any]] | None = sql.value(query, job=job, lock_name=lock_name, key=key)
    return found


def starting_with(sql: Sql, prefix: str) -> list[Finding]:
    """At most two."""
    return sql.rows(Finding, _FINDINGS.where(id_starts_with(_c.id, prefix)).limit(2))


def listed(sql: Sql, jobs: list[str] | None, *, resolved_too: bool, limit: int) -> list[Finding]:
    """The most severe first. Those of a job that was removed are about to be dropped."""
    query = _FINDINGS if resolved_too else _FINDINGS.where(_UNRESOLVED, _IS_APPLIED)
    return sql.rows(Finding, (query.where(_c.job.in_(jobs)) if jobs else query).limit(limit))


def unattended(sql: Sql, limit: int) -> tuple[list[Finding], int]:
    """The most severe of those that are open and not muted, and how many there are."""
    query = _FINDINGS.where(_UNRESOLVED, _IS_APPLIED, _c.state == "open", _MUTED_UNTIL.is_(None))
    count = sa.select(sa.func.count()).select_from(query.order_by(None).subquery())
    return sql.rows(Finding, query.limit(limit)), sql.value(count)


def counts(sql: Sql) -> list[tuple[str, str, str, int]]:
    """Of the unresolved ones, by job, severity and state."""
    state = sa.case((_MUTE_ENDS > NOW, const("muted")), else_=_c.state).label("state")
    query = sa.select(_c.job, _c.severity, state, sa.func.count()).select_from(_WITH_MUTES)
    query = query.where(_UNRESOLVED, _IS_APPLIED).group_by(_c.job, _c.severity, state)
    return sql.rows(lambda **row: tuple(row.values()), query)


_DUE = sa.select(_c.job, _c.scope).where(_c.due_at <= NOW).distinct().limit(param("most"))


def due_scopes(sql: Sql, limit: int) -> list[tuple[str, str]]:
    return sql.rows(lambda job, scope: (job, scope), _DUE, most=limit)
