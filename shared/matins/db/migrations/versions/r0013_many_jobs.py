"""Instances and tags; spend by day and model; alerts in groups; lanes for items; traces."""

from alembic import op

revision = "0013"
down_revision = "0012"

SQL = """
-- A job with instances never runs. It holds their file, and each of them is a job of its own.
ALTER TABLE jobs
    ADD has_instances boolean NOT NULL DEFAULT false,
    ADD instance_of   text,
    ADD tags          text[] NOT NULL DEFAULT '{}',
    ADD description   text,
    ADD enabled       boolean NOT NULL DEFAULT true;
CREATE INDEX jobs_by_origin ON jobs (instance_of) WHERE instance_of IS NOT NULL;

ALTER TABLE job_versions
    ADD shared_vars   json NOT NULL DEFAULT '{}',  -- What it took from matins.yaml.
    ADD has_instances boolean NOT NULL DEFAULT false,
    -- An instance's version has no source. It was made from this version of that job.
    ADD instance_of   text,
    ADD made_from     int;

ALTER TABLE runs
    ADD traceparent text,
    ADD replaces    int NOT NULL DEFAULT 0,  -- How many runs in a row gave way, up to this one.
    ADD counted_for text[] NOT NULL DEFAULT '{}';  -- The models whose `runs` count it.
ALTER TABLE items ADD lane text;

CREATE TABLE daily_spend (
    day           date NOT NULL,     -- In UTC. `infinity` has the sum of all days.
    job           text NOT NULL,
    model         text NOT NULL,     -- Empty for the row that counts runs, whatever they used.
    saved         boolean NOT NULL,  -- It was not spent, since a run was reused.
    runs          bigint NOT NULL,
    input_tokens  bigint NOT NULL,
    cached_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cost          float8 NOT NULL,
    PRIMARY KEY (day, job, model, saved)
);

-- A claim is booked as it ends. An older step has only its total, and a pruned run no steps.
CREATE TEMPORARY TABLE spent ON COMMIT DROP AS
SELECT coalesce(parent_id, id) AS root, job, CASE kind WHEN 'model' THEN name ELSE 'embedding' END
           AS model, s.finished_at AS at, s.tokens, s.cached_tokens, s.output_tokens, s.cost
FROM steps s JOIN runs r ON id = run_id
WHERE s.tokens > 0 AND (r.worker IS NULL OR s.finished_at < claimed_at)
UNION ALL
SELECT id, job, 'unknown', finished_at, tokens, cached_tokens, output_tokens, cost
FROM runs WHERE pruned_at IS NOT NULL AND tokens > 0
UNION ALL
SELECT id, job, '', started_at, 0, 0, 0, 0
FROM runs WHERE parent_id IS NULL AND started_at IS NOT NULL;

INSERT INTO daily_spend
SELECT coalesce(day, 'infinity'), job, model, false, sum(is_first::int),
       sum(tokens - output_tokens), sum(cached_tokens), sum(output_tokens), sum(cost)
FROM (SELECT *, (at AT TIME ZONE 'UTC')::date AS day,
             row_number() OVER (PARTITION BY root, model ORDER BY at) = 1 AS is_first
      FROM spent) each
GROUP BY GROUPING SETS ((day, job, model), (job, model));

UPDATE runs SET counted_for = models
FROM (SELECT root, array_agg(DISTINCT model) AS models FROM spent
      WHERE root IN (SELECT id FROM runs WHERE finished_at IS NULL) GROUP BY root) counted
WHERE id = root;

-- The instances of one job that are in trouble for one cause, as one channel knows of them.
CREATE TABLE alert_groups (
    channel   text NOT NULL,
    job       text NOT NULL,
    cause     text NOT NULL,
    open      text[] NOT NULL,
    -- These two have yet to be told. The id of each one's message is beside its name.
    raised    json NOT NULL,
    recovered json NOT NULL,
    raised_at timestamptz,
    told_at   timestamptz,
    due_at    timestamptz,
    PRIMARY KEY (channel, job, cause)
);

-- The open breakers that these channels have been told of.
CREATE TABLE outages (
    breaker  text PRIMARY KEY,
    subject  text NOT NULL,
    channels text[] NOT NULL
);
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(SQL)
