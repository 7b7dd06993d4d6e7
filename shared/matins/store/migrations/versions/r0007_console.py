"""Access tokens, the counters behind the metrics, and searching runs."""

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

CREATE TABLE counters (
    name    text NOT NULL,
    labels  text[] NOT NULL,
    value   float8 NOT NULL,
    PRIMARY KEY (name, labels)
);
CREATE TABLE counted (until timestamptz NOT NULL);  -- how far the counters have got
CREATE INDEX steps_by_time ON steps (finished_at);

ALTER TABLE processes ADD slots integer NOT NULL DEFAULT 0;

CREATE INDEX runs_by_trace ON runs (trace_id) WHERE parent_id IS NULL;
CREATE INDEX runs_by_key ON runs (key) WHERE parent_id IS NULL;
CREATE INDEX runs_by_ending ON runs ((coalesce(verdict, state)), created_at)
    WHERE parent_id IS NULL AND finished_at IS NOT NULL;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(SCHEMA)
