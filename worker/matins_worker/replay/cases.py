"""What a replay or a dry run starts from."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from matins.db.database import Sql
from matins.db.execution import lookups
from matins.db.execution.runs import Run
from matins.db.registry import memories


@dataclass(frozen=True, kw_only=True)
class Case:
    input: Any
    now: datetime
    key: str | None
    slot: datetime | None
    memory: dict[str, Any] | None
    window_start: datetime | None
    open_findings: list[dict[str, Any]] | None
    event: dict[str, Any] | None = None


def past_case(run: Run) -> Case:
    return Case(
        input=run.input,
        now=run.created_at,
        key=run.key,
        slot=run.slot,
        memory=run.memory,
        window_start=run.window_start,
        open_findings=run.open_findings,
        event=run.event,
    )


def present_case(sql: Sql, job: str, input: Any, key: str | None, slot: datetime | None) -> Case:
    """As a run that was fired now would find things."""
    now, stored = sql.now(), memories.get(sql, job)
    return Case(
        input=input,
        now=now,
        key=key,
        slot=slot,
        memory=stored.value if stored else None,
        window_start=lookups.covered_until(sql, job, slot or now),
        open_findings=None,
    )
