"""A run's structured output, and the index that `recall` searches."""

from alembic import op

revision = "0003"
down_revision = "0002"

SCHEMA = """
ALTER TABLE runs ADD output json;

CREATE TABLE recollections (
    run_id     uuid PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    job        text NOT NULL,
    as_of      timestamptz NOT NULL,
    words      tsvector NOT NULL,
    embedder   text,
    embedding  real[]
);
CREATE INDEX recollections_by_job ON recollections (job);
CREATE INDEX recollections_by_word ON recollections USING gin (words);
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(SCHEMA)
