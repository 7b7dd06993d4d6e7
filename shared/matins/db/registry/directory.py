"""The jobs a page at a time, with each job's instances on one line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from matins.db.database import Sql

_MATCHING = """
    WITH matching AS (
        SELECT name, enabled, instance_of,
               CASE WHEN :of = '' THEN coalesce(instance_of, name) ELSE name END AS line
        FROM jobs WHERE removed_at IS NULL AND NOT has_instances AND :of IN ('', instance_of)
        AND tags @> CAST(:tags AS text[])
        AND (cardinality(CAST(:patterns AS text[])) = 0
             OR concat_ws(' ', name, description, owner, array_to_string(tags, ' '))
                ILIKE ALL(CAST(:patterns AS text[]))))"""


@dataclass(frozen=True)
class Search:
    words: str = ""  # Each must be in the name, the description, the owner or a tag.
    tags: Sequence[str] = ()
    of: str = ""  # Only this job's instances, each on a line of its own.

    @property
    def parameters(self) -> dict[str, object]:
        patterns = ["%" + re.sub(r"[%_\\]", r"\\\g<0>", word) + "%" for word in self.words.split()]
        return {"patterns": patterns, "tags": list(self.tags), "of": self.of}


@dataclass(frozen=True)
class Line:
    name: str
    jobs: int
    first: str
    lines: int  # On all pages.


@dataclass(frozen=True)
class Instances:
    """Of one job, added up."""

    name: str
    disabled: int
    troubled: int
    overdue: int
    paused: int
    halted: int
    next_slot: datetime | None  # Of those that will run.
    tokens_24h: int
    cost_24h: float


def page(sql: Sql, search: Search, offset: int, limit: int) -> list[Line]:
    return sql.rows(
        Line,
        _MATCHING
        + """SELECT line AS name, count(*) AS jobs, min(name) AS first, count(*) OVER () AS lines
             FROM matching GROUP BY line ORDER BY line OFFSET :offset LIMIT :limit""",
        **search.parameters,
        offset=offset,
        limit=limit,
    )


def added_up(sql: Sql, search: Search, names: list[str]) -> dict[str, Instances]:
    found = sql.rows(
        Instances,
        _MATCHING
        # With no join, so that no wrong estimate can make it quadratic.
        + """, facts (job, line, flag, next_slot, tokens, cost) AS (
                 SELECT name, line, CASE WHEN NOT enabled THEN 'disabled' END,
                        NULL::timestamptz, 0::numeric, 0::float8
                 FROM matching WHERE instance_of = ANY(:names)
                 UNION ALL SELECT job, NULL, 'troubled', NULL, 0, 0
                 FROM standings WHERE trouble IS NOT NULL
                 UNION ALL SELECT job, NULL, 'overdue', NULL, 0, 0
                 FROM standings WHERE overdue_since IS NOT NULL
                 UNION ALL SELECT job, NULL, kind, NULL, 0, 0 FROM switches
                 UNION ALL SELECT job, NULL, NULL, next_slot, 0, 0 FROM schedules
                 UNION ALL SELECT job, NULL, NULL, NULL, sum(tokens), sum(cost) FROM spend
                 WHERE minute > now() - interval '24 hours 1 minute' GROUP BY job),
             each AS (
                 SELECT min(line) AS line, array_agg(flag) AS flags, min(next_slot) AS next_slot,
                        sum(tokens) AS tokens, sum(cost) AS cost FROM facts GROUP BY job)
             SELECT line AS name, count(*) FILTER (WHERE 'disabled' = ANY(flags)) AS disabled,
                    count(*) FILTER (WHERE 'troubled' = ANY(flags)) AS troubled,
                    count(*) FILTER (WHERE 'overdue' = ANY(flags)) AS overdue,
                    count(*) FILTER (WHERE 'pause' = ANY(flags)) AS paused,
                    count(*) FILTER (WHERE 'halt' = ANY(flags)) AS halted,
                    min(next_slot) FILTER (WHERE NOT flags && '{pause,halt}') AS next_slot,
                    sum(tokens)::bigint AS tokens_24h, sum(cost) AS cost_24h
             FROM each WHERE line IS NOT NULL GROUP BY line""",
        **search.parameters,
        names=names,
    )
    return {each.name: each for each in found}


def commonest_tags(sql: Sql, limit: int) -> list[str]:
    return sql.values(
        """SELECT tag FROM jobs, unnest(tags) AS tag WHERE removed_at IS NULL
           GROUP BY tag ORDER BY count(*) DESC, tag LIMIT :limit""",
        limit=limit,
    )


def files(sql: Sql, limit: int) -> list[str]:
    """The applied jobs that are no instance."""
    query = "SELECT name FROM jobs WHERE removed_at IS NULL AND instance_of IS NULL ORDER BY 1"
    return sql.values(f"{query} LIMIT :limit", limit=limit)
