"""Events and their sources, calendars, and clocks that run out."""

from alembic import op

revision = "0004"
down_revision = "0003"

SCHEMA = """
ALTER TABLE job_versions ADD includes json NOT NULL DEFAULT '{}';  -- other files' text, by path

ALTER TABLE schedules ALTER next_slot DROP NOT NULL, ALTER due_at DROP NOT NULL;

ALTER TABLE runs ADD event json, ADD business_date date;
CREATE INDEX runs_by_slot ON runs (job, slot) WHERE slot IS NOT NULL;

CREATE TABLE receipts (
    job     text NOT NULL,
    event   text NOT NULL,
    run_id  uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
    PRIMARY KEY (job, event)
);
CREATE INDEX receipts_by_run ON receipts (run_id);

-- The id that was given to an event which came without one.
CREATE TABLE aliases (
    job         text NOT NULL,
    digest      text NOT NULL,
    event       text NOT NULL,
    expires_at  timestamptz NOT NULL,
    PRIMARY KEY (job, digest)
);

-- The triggers that beat polls.
CREATE TABLE sources (
    job        text NOT NULL REFERENCES jobs,
    name       text NOT NULL,
    place      json,                                -- how far it has got
    due_at     timestamptz NOT NULL DEFAULT now(),  -- or, while it is held, the end of the lease
    holder     uuid,
    error      text,
    polled_at  timestamptz NOT NULL DEFAULT now(),  -- when it last worked, or was first applied
    patience   interval NOT NULL,                   -- how long it may go without working
    overdue    boolean NOT NULL DEFAULT false,
    PRIMARY KEY (job, name)
);

CREATE TABLE subscriptions (
    job       text NOT NULL REFERENCES jobs,
    name      text NOT NULL,
    upstream  text NOT NULL,
    step      text,
    verdicts  text[] NOT NULL,
    PRIMARY KEY (job, name)
);
CREATE INDEX subscriptions_by_upstream ON subscriptions (upstream);

-- An ending that has yet to be admitted to a job that follows it.
CREATE TABLE relays (
    serial  bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job     text NOT NULL,
    name    text NOT NULL,
    event   json NOT NULL,
    input   json NOT NULL
);
CREATE INDEX relays_in_order ON relays (job, serial);
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(SCHEMA)
