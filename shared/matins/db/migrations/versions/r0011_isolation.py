"""Runs that lose their workers, runs that fall short, and the variables that jobs call secret."""

from alembic import op

revision = "0011"
down_revision = "0010"

SQL = """
ALTER TABLE runs
    -- How many workers in a row it has lost with no new step between, and when it lost the last.
    ADD losses          int NOT NULL DEFAULT 0,
    ADD lost_at         timestamptz,
    -- The epoch of a claim whose worker had other runs too when it was lost.
    ADD lost_in_company int;

CREATE INDEX runs_partial ON runs (finished_at) WHERE reason = 'partial' AND parent_id IS NULL;

-- An operator has said that it happened, and may correct its result.
ALTER TABLE writes ADD by_hand boolean NOT NULL DEFAULT false;
UPDATE writes SET by_hand = true FROM run_events
WHERE kind = 'resolved' AND note = skill || ' happened' AND run_events.at = settled_at
AND state = 'done';

ALTER TABLE jobs ADD secrets text[];
UPDATE jobs SET secrets = (
    SELECT array_agg(DISTINCT found[1])
    FROM job_versions,
         regexp_matches(spec::text, '"(?:secret|url)_env": *"([A-Z0-9_]+)"', 'g') found
    WHERE job = jobs.name AND job_versions.version = jobs.version);
CREATE INDEX jobs_with_secrets ON jobs (name) WHERE secrets IS NOT NULL;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(SQL)
