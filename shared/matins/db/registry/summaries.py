"""The job registry: one line of facts about each job."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import get_args

from matins.db.database import Sql
from matins.outcome import Verdict


@dataclass(frozen=True)
class Summary:
    name: str
    version: int
    owner: str
    review_by: date | None
    lane: str
    description: str | None
    tags: list[str]
    enabled: bool
    instance_of: str | None
    schedules: list[str]
    next_slot: datetime | None
    problem: str | None
    sources: dict[str, str | None]  # The polled ones, each with what is wrong with it.
    paused: bool
    paused_until: datetime | None
    muted_until: datetime | None
    halted: bool
    overdue_since: datetime | None
    last_state: str | None
    last_verdict: str | None
    last_run_at: datetime | None
    recent_verdicts: list[str]  # Newest first.
    tokens_24h: int
    cost_24h: float


def of_all_jobs(sql: Sql, verdicts: int, only: list[str] | None) -> list[Summary]:
    return sql.rows(
        Summary,
        """SELECT j.name, j.version, j.owner, j.review_by, clocks.*, last.*, spent.*,
                   j.description, j.tags, j.enabled, j.instance_of,
                   coalesce(v.spec ->> 'lane', 'default') AS lane,
                   least((SELECT overdue_since FROM standings WHERE job = j.name),
                         (SELECT min(polled_at + patience) FROM sources
                          WHERE job = j.name AND overdue)) AS overdue_since,
                   (SELECT coalesce(json_object_agg(name, error), '{}') FROM sources
                    WHERE job = j.name) AS sources,
                   EXISTS (SELECT FROM switches WHERE job = j.name AND kind = 'pause') AS paused,
                   (SELECT until FROM switches WHERE job = j.name AND kind = 'pause')
                       AS paused_until,
                   (SELECT muted_until FROM standings WHERE job = j.name AND muted_until > now())
                       AS muted_until,
                   EXISTS (SELECT FROM switches WHERE job IN (j.name, '*') AND kind = 'halt')
                       AS halted,
                   ARRAY (SELECT verdict FROM unnest(CAST(:verdicts AS text[])) outcome, LATERAL (
                              SELECT verdict, finished_at FROM runs
                              WHERE job || ' ' || ending = j.name || ' ' || outcome
                              ORDER BY finished_at DESC LIMIT :most) ended
                          ORDER BY finished_at DESC LIMIT :most) AS recent_verdicts
            FROM jobs j
            JOIN job_versions v ON (v.job, v.version) = (j.name, j.version),
            LATERAL (SELECT coalesce(array_agg(name ORDER BY name), '{}') AS schedules,
                            min(next_slot) AS next_slot, min(error) AS problem
                     FROM schedules WHERE job = j.name) clocks,
            LATERAL (SELECT coalesce(sum(tokens), 0)::bigint AS tokens_24h,
                            coalesce(sum(cost), 0) AS cost_24h
                     FROM spend WHERE job = j.name
                     AND minute > now() - interval '24 hours 1 minute') spent
            LEFT JOIN LATERAL (
                SELECT state AS last_state, verdict AS last_verdict, created_at AS last_run_at
                FROM (SELECT ended.*
                      FROM unnest(CAST(:verdicts AS text[]) || ARRAY['failed']) outcome, LATERAL (
                          SELECT state, verdict, created_at, finished_at FROM runs
                          WHERE job || ' ' || ending = j.name || ' ' || outcome
                          ORDER BY finished_at DESC LIMIT 1) ended
                      UNION ALL SELECT state, verdict, created_at, finished_at FROM runs
                      WHERE job = j.name AND state = 'waiting' AND parent_id IS NULL) either
                ORDER BY coalesce(finished_at, created_at) DESC LIMIT 1) last ON true
            WHERE j.removed_at IS NULL AND NOT j.has_instances
            AND (CAST(:only AS text[]) IS NULL OR j.name = ANY(:only))
            ORDER BY j.name""",
        verdicts=list(get_args(Verdict)),
        most=verdicts,
        only=only,
    )
