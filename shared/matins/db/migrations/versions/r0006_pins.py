"""Runs that are kept as a regression set."""

from alembic import op

revision = "0006"
down_revision = "0005"

SCHEMA = """
ALTER TABLE runs ADD pinned boolean NOT NULL DEFAULT false;
CREATE INDEX runs_pinned ON runs (job) WHERE pinned;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(SCHEMA)
