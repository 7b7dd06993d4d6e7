"""A workspace's lanes, priorities, and how long each run has kept a worker busy."""

from alembic import op

revision = "0008"
down_revision = "0007"

SCHEMA = """
-- As last applied, so that admission needs no matins.yaml.
CREATE TABLE lanes (name text PRIMARY KEY, backlog integer NOT NULL);

ALTER TABLE runs
    ADD priority  integer NOT NULL DEFAULT 0,
    ADD busy      interval NOT NULL DEFAULT '0';

DROP INDEX runs_sent;
CREATE INDEX runs_sent ON runs (lane, priority, job, created_at)
    WHERE state = 'queued' AND published_at IS NOT NULL;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(SCHEMA)
