"""Input, cached and output tokens. Rows that an earlier release writes have only the total."""

from alembic import op

revision = "0010"
down_revision = "0009"

COLUMNS = """
    ADD input_tokens   bigint NOT NULL DEFAULT 0,
    -- The part of `input_tokens` that the provider read from its cache.
    ADD cached_tokens  bigint NOT NULL DEFAULT 0,
    ADD output_tokens  bigint NOT NULL DEFAULT 0
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(f"ALTER TABLE runs {COLUMNS}; ALTER TABLE steps {COLUMNS}")
