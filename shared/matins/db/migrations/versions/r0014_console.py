"""Calls in flight; single sign-on and revoked people; forms that act once."""

from alembic import op

revision = "0014"
down_revision = "0013"

SQL = """
-- A call that has taken a while, or a model's call that failed. It is only for people to look at.
CREATE TABLE open_calls (
    run_id     uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
    position   text NOT NULL,
    epoch      int NOT NULL,
    kind       text NOT NULL,
    name       text NOT NULL,
    arguments  json NOT NULL,
    error      text,
    started_at timestamptz NOT NULL,
    PRIMARY KEY (run_id, position)
);

ALTER TABLE writes ADD sends int NOT NULL DEFAULT 1;
ALTER TABLE standings ADD overdue_why text;

ALTER TABLE jobs ADD lane text NOT NULL DEFAULT 'default';
UPDATE jobs j SET lane = v.spec ->> 'lane' FROM job_versions v
WHERE (v.job, v.version) = (j.name, j.version) AND v.spec ->> 'lane' IS NOT NULL;

-- One from single sign-on has a name and a role, and no token.
ALTER TABLE sessions ALTER token DROP NOT NULL, ADD name text, ADD role text;

CREATE TABLE revocations (
    name   text PRIMARY KEY,  -- In lower case.
    at     timestamptz NOT NULL,
    stands boolean NOT NULL   -- They have had no token and no sign-in since.
);
-- Revoking did not stop a person's later links then, so those go on working.
INSERT INTO revocations
SELECT name, max(at), false
FROM (SELECT lower(substr(note, 9)) AS name, at FROM audit
      WHERE action = 'token' AND starts_with(note, 'revoked ')) revoked
GROUP BY name;

CREATE INDEX outbox_given_up ON outbox (finished_at) WHERE state = 'failed';

CREATE TABLE submissions (
    digest text PRIMARY KEY,
    at     timestamptz NOT NULL DEFAULT now(),
    onward text  -- The page that it led to. Null while it is being carried out.
);
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(SQL)
