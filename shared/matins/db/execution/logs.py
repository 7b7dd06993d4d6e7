"""What a run's skills logged and printed, and why its model calls failed."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from matins.db.database import Sql

# For one run. The worker's own log has the rest.
MOST_LINES = 500
_LONGEST = 4000


@dataclass(frozen=True)
class Line:
    level: str
    text: str
    since: float = field(default_factory=time.monotonic)

    @classmethod
    def of(cls, level: str, event: str, fields: Mapping[str, Any]) -> Self:
        pairs = (
            f"{key}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
            for key, value in fields.items()
        )
        return cls(level, _cut(" ".join([event, *pairs])))


@dataclass(frozen=True)
class Logged:
    level: str
    text: str
    at: datetime
    source: str


def add(sql: Sql, run_id: str, source: str, lines: Sequence[Line]) -> None:
    sql.execute(
        """INSERT INTO logs (run_id, source, level, text, at)
           SELECT id, :source, level, text, clock_timestamp() - make_interval(secs => age)
           FROM runs, unnest(CAST(:levels AS text[]), CAST(:texts AS text[]),
                             CAST(:ages AS float8[])) WITH ORDINALITY AS line (level, text, age, n)
           WHERE id = :id ORDER BY n
           LIMIT greatest(0, :most - (SELECT count(*) FROM logs WHERE run_id = :id))""",
        id=run_id,
        source=source,
        levels=[line.level for line in lines],
        texts=[_cut(line.text) for line in lines],
        ages=[time.monotonic() - line.since for line in lines],
        most=MOST_LINES,
    )


def of_run(sql: Sql, run_id: str) -> list[Logged]:
    return sql.rows(
        Logged,
        "SELECT at, source, level, text FROM logs WHERE run_id = :id ORDER BY id",
        id=run_id,
    )


def _cut(text: str) -> str:
    """From the middle: a traceback says the most at its end."""
    keep = _LONGEST // 2 - 10
    return text if len(text) <= _LONGEST else f"{text[:keep]}\n[cut]\n{text[-keep:]}"
