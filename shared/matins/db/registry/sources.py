"""The triggers that beat polls: who has each one now, how far it has got, and whether it works."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from matins.db.database import Sql, Transaction
from matins.db.expressions import as_json


@dataclass(frozen=True)
class Hold:
    """One beat's lease on a source. A change to the job ends it."""

    job: str
    version: int
    name: str
    holder: str
    place: Any
    error: str | None


@dataclass(frozen=True)
class Change:
    job: str
    name: str
    overdue: bool
    error: str | None


def replace(tx: Transaction, patience: Mapping[str, Mapping[str, timedelta]]) -> None:
    """By job, and by source. A source that its job already had keeps its place."""
    tx.execute(
        """WITH wanted AS (
               SELECT * FROM unnest(CAST(:job AS text[]), CAST(:name AS text[]),
                                    CAST(:patience AS interval[])) AS _ (job, name, patience)),
           gone AS (
               DELETE FROM sources WHERE job = ANY(:jobs)
               AND (job, name) NOT IN (SELECT job, name FROM wanted))
           INSERT INTO sources (job, name, patience) SELECT * FROM wanted
           ON CONFLICT (job, name) DO UPDATE
           SET patience = excluded.patience, holder = NULL, due_at = now()""",
        jobs=list(patience),
        job=[job for job, sources in patience.items() for _ in sources],
        name=[name for sources in patience.values() for name in sources],
        patience=[each for sources in patience.values() for each in sources.values()],
    )


def take_due(sql: Sql, lease: timedelta, busy: list[Hold], limit: int) -> list[Hold]:
    """`busy` are those that this process is still reading, lease or no lease."""
    return sql.rows(
        Hold,
        """UPDATE sources SET holder = gen_random_uuid(), due_at = now() + :lease
           FROM jobs WHERE jobs.name = job AND (job, sources.name) IN (
               SELECT job, s.name FROM sources s JOIN jobs j ON j.name = job
               WHERE due_at <= now() AND concat_ws(' ', job, version, s.name) <> ALL(:busy)
               ORDER BY due_at LIMIT :limit FOR UPDATE OF s SKIP LOCKED)
           RETURNING job, version, sources.name, holder, place, error""",
        lease=lease,
        busy=[f"{hold.job} {hold.version} {hold.name}" for hold in busy],
        limit=limit,
    )


def renew(sql: Sql, hold: Hold, lease: timedelta) -> bool:
    """False if the hold is over. Inside a transaction, it then lasts until the commit."""
    return bool(
        sql.value(
            """UPDATE sources SET due_at = now() + :lease, polled_at = now(), error = NULL
                WHERE job = :job AND name = :name AND holder = :holder RETURNING true""",
            **vars(hold),
            lease=lease,
        )
    )


def extend(sql: Sql, holds: list[Hold], lease: timedelta) -> None:
    """Unlike `renew`, it does not say that they work."""
    sql.execute(
        """UPDATE sources SET due_at = now() + :lease WHERE (job, name) IN (
               SELECT job, name FROM sources WHERE holder = ANY(CAST(:holders AS uuid[]))
               FOR UPDATE SKIP LOCKED)""",
        holders=[hold.holder for hold in holds],
        lease=lease,
    )


def save_place(sql: Sql, hold: Hold, place: Any) -> None:
    sql.execute(
        "UPDATE sources SET place = :place WHERE job = :job AND name = :name AND holder = :holder",
        **vars(hold) | {"place": as_json(place)},
    )


def release(sql: Sql, hold: Hold, wait: timedelta, error: str | None) -> None:
    sql.execute(
        """UPDATE sources SET holder = NULL, due_at = now() + :wait, error = :error,
                polled_at = CASE WHEN CAST(:error AS text) IS NULL THEN now() ELSE polled_at END
            WHERE job = :job AND name = :name AND holder = :holder""",
        **vars(hold) | {"error": error},
        wait=wait,
    )


def take_changes(tx: Transaction, limit: int) -> list[Change]:
    """The sources that have just become overdue, and those that have just recovered."""
    return tx.rows(
        Change,
        """UPDATE sources SET overdue = NOT overdue WHERE (job, name) IN (
               SELECT job, name FROM sources
               WHERE CASE WHEN polled_at + patience < now() THEN NOT overdue
                          ELSE overdue AND error IS NULL END
               LIMIT :limit FOR UPDATE SKIP LOCKED)
           RETURNING job, name, overdue, error""",
        limit=limit,
    )
