"""Tokens and sessions, edits, runs' logs, the counters behind the metrics, and searching runs."""

from alembic import op

revision = "0007"
down_revision = "0006"

SCHEMA = """
CREATE TABLE tokens (
    name        text PRIMARY KEY,
    role        text NOT NULL,
    digest      text NOT NULL UNIQUE,
    created_at  timestamptz NOT NULL DEFAULT now(),
    created_by  text NOT NULL
);

CREATE TABLE sessions (
    digest      text PRIMARY KEY,
    token       text NOT NULL REFERENCES tokens ON DELETE CASCADE,
    expires_at  timestamptz NOT NULL
);

ALTER TABLE job_versions ADD edited boolean NOT NULL DEFAULT false;  -- its text is from no file

-- What the last `matins apply` found, to check an edit against.
CREATE TABLE skills (name text PRIMARY KEY, spec json NOT NULL);

CREATE TABLE logs (
    run_id  uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
    id      bigint GENERATED ALWAYS AS IDENTITY,
    at      timestamptz NOT NULL DEFAULT now(),
    source  text NOT NULL,
    level   text NOT NULL,
    text    text NOT NULL,
    PRIMARY KEY (run_id, id)
);

CREATE TABLE counters (
    name    text NOT NULL,
    labels  text[] NOT NULL,
    value   float8 NOT NULL,
    PRIMARY KEY (name, labels)
);
CREATE TABLE counted (until timestamptz NOT NULL);  -- how far the counters have got
CREATE INDEX steps_by_time ON steps (finished_at);

ALTER TABLE processes ADD slots json NOT NULL DEFAULT '{}';  -- by lane

CREATE INDEX audit_by_job ON audit (job, id);
CREATE INDEX runs_by_trace ON runs (trace_id) WHERE parent_id IS NULL;
CREATE INDEX runs_by_key ON runs (key) WHERE parent_id IS NULL;

-- A query that names only this cannot use `runs_by_time`, and so is never planned as a long scan.
ALTER TABLE runs ADD ending text GENERATED ALWAYS AS (
    CASE WHEN parent_id IS NULL AND finished_at IS NOT NULL AND pruned_at IS NULL
         THEN coalesce(verdict, state) END) STORED;
CREATE INDEX runs_by_ending ON runs (ending, finished_at) WHERE ending IS NOT NULL;
CREATE INDEX runs_by_job_ending ON runs ((job || ' ' || ending), finished_at)
    WHERE job || ' ' || ending IS NOT NULL;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(SCHEMA)
