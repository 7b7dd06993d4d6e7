"""What each job has spent on each model, by the day. It is kept for good, and stays small."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

import sqlalchemy as sa

from matins.db.database import Sql, Transaction
from matins.db.execution.runs import Run
from matins.db.expressions import as_json
from matins.db.tables import daily_spend, jobs

Key = Literal["job", "file", "tag", "model", "day"]


def book(tx: Transaction, run: Run) -> None:
    """The steps of a claim, as it ends. A run is counted once for each model, and once for all."""
    tx.execute(
        """WITH made (model, input, cached, output, cost) AS (
               SELECT CASE kind WHEN 'model' THEN name ELSE 'embedding' END,
                      sum(tokens - output_tokens), sum(cached_tokens), sum(output_tokens), sum(cost)
               FROM steps WHERE run_id = :id AND tokens > 0 AND finished_at >= :claimed_at
               GROUP BY 1 UNION ALL SELECT '', 0, 0, 0, 0),
           counted AS (
               UPDATE runs SET counted_for = counted_for || models
               FROM (SELECT array_agg(model) AS models FROM made, runs
                     WHERE id = :root AND model <> ALL(counted_for)) first_used
               WHERE id = :root AND models IS NOT NULL RETURNING models)
           INSERT INTO daily_spend AS so_far
           SELECT day, :job, model, false, (model = ANY(coalesce(models, '{}')))::int,
                  input, cached, output, cost
           FROM made LEFT JOIN counted ON true,
                unnest(ARRAY[(now() AT TIME ZONE 'UTC')::date, 'infinity']) AS day
           WHERE model <> '' OR model = ANY(models) ORDER BY day, model
           ON CONFLICT (day, job, model, saved) DO UPDATE
           SET runs = so_far.runs + excluded.runs, cost = so_far.cost + excluded.cost,
               input_tokens = so_far.input_tokens + excluded.input_tokens,
               cached_tokens = so_far.cached_tokens + excluded.cached_tokens,
               output_tokens = so_far.output_tokens + excluded.output_tokens""",
        id=run.id,
        root=run.root_id,
        job=run.job,
        claimed_at=run.claimed_at,
    )


def book_saving(sql: Sql, job: str, by_model: Mapping[str, Mapping[str, float]]) -> None:
    """The `tokens` and `cost` of the calls that a reused step did not have to make."""
    sql.execute(
        """INSERT INTO daily_spend AS so_far
           SELECT day, :job, key, true, 0, (value ->> 'tokens')::bigint, 0, 0,
                  (value ->> 'cost')::float8
           FROM json_each(:by_model),
                unnest(ARRAY[(now() AT TIME ZONE 'UTC')::date, 'infinity']) AS day
           ORDER BY day, key
           ON CONFLICT (day, job, model, saved) DO UPDATE
           SET input_tokens = so_far.input_tokens + excluded.input_tokens,
               cost = so_far.cost + excluded.cost""",
        job=job,
        by_model=as_json(by_model),
    )


@dataclass(frozen=True)
class Days:
    first: date
    last: date


def totals(
    sql: Sql, by: Sequence[Key], days: Days | None, of_jobs: list[str] | None = None
) -> list[dict[str, Any]]:
    """Day by day where that is a key, and then the dearest first. With no `days`, for all time."""
    c, rows = daily_spend.c, daily_spend.outerjoin(jobs, jobs.c.name == daily_spend.c.job)
    tags = sa.func.unnest(jobs.c.tags).table_valued("tag").render_derived().lateral()
    if "tag" in by:
        rows = rows.outerjoin(tags, sa.true())
    columns = {"job": c.job, "file": sa.func.coalesce(jobs.c.instance_of, c.job)}
    columns |= {"tag": tags.c.tag, "model": c.model, "day": c.day}
    keys = [columns[key].label(key) for key in by]

    def total(name: str, column: sa.Column[Any], where: sa.ColumnElement[bool]) -> sa.Label[Any]:
        return sa.func.coalesce(sa.func.sum(column).filter(where), 0).cast(column.type).label(name)

    counts_runs = c.model != "" if "model" in by else c.model == ""
    spent = ("input_tokens", "cached_tokens", "output_tokens", "cost")
    sums = {name: total(name, c[name], ~c.saved) for name in spent}
    query = (
        sa.select(*keys, total("runs", c.runs, counts_runs), *sums.values())
        .add_columns(total("saved_tokens", c.input_tokens, c.saved))
        .add_columns(total("saved_cost", c.cost, c.saved))
        .select_from(rows)
        .where(c.day.between(days.first, days.last) if days else c.day > date.max)
        .where(c.job == sa.any_(sa.literal(of_jobs, jobs.c.tags.type)) if of_jobs else sa.true())
        .where(counts_runs if "model" in by else sa.true())
        .group_by(*keys)
        .order_by(*(key for key in keys if key.name == "day"))
        .order_by(sums["cost"].desc(), sums["input_tokens"].desc(), *keys)
    )
    return sql.rows(dict, query)
