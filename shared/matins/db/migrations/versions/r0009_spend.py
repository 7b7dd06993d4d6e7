"""A model call is charged to its own run's row, so that no two calls wait for one commit."""

from alembic import op

revision = "0009"
down_revision = "0008"

SCHEMA = """
ALTER TABLE runs
    -- The part of `held_tokens` that is the prompt. It is charged if the claim ends in mid-call.
    ADD risked_tokens    bigint NOT NULL DEFAULT 0,
    ADD risked_cost      float8 NOT NULL DEFAULT 0,
    -- Spent since the last claim. It goes into `spend` when that claim ends.
    ADD unbooked_tokens  bigint NOT NULL DEFAULT 0,
    ADD unbooked_cost    float8 NOT NULL DEFAULT 0;

CREATE INDEX spend_by_minute ON spend (minute);

DROP INDEX runs_held;
CREATE INDEX runs_held ON runs (job) WHERE worker IS NOT NULL;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(SCHEMA)
