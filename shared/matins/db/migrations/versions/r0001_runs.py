"""Jobs, schedules, runs and their journal."""

from alembic import op

revision = "0001"
down_revision = None

SCHEMA = """
CREATE TABLE jobs (
    name        text PRIMARY KEY,
    version     integer NOT NULL,
    applied_at  timestamptz NOT NULL DEFAULT now(),
    removed_at  timestamptz
);

CREATE TABLE job_versions (
    job         text NOT NULL REFERENCES jobs,
    version     integer NOT NULL,
    source      text NOT NULL,
    spec        json NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (job, version)
);

CREATE TABLE schedules (
    job        text NOT NULL REFERENCES jobs,
    name       text NOT NULL,
    next_slot  timestamptz NOT NULL,
    due_at     timestamptz NOT NULL,  -- the slot plus jitter, or when to try a broken one again
    error      text,
    PRIMARY KEY (job, name)
);
CREATE INDEX schedules_due ON schedules (due_at);

CREATE TABLE runs (
    id            uuid PRIMARY KEY,
    job           text NOT NULL,
    version       integer NOT NULL,
    key           text NOT NULL,
    trigger       text NOT NULL,
    slot          timestamptz,
    input         json NOT NULL,
    lane          text NOT NULL,
    trace_id      text NOT NULL,
    firings       integer NOT NULL DEFAULT 1,
    missed_slots  integer,

    state         text NOT NULL,
    verdict       text,
    reason        text,
    headline      text,
    details       text,
    waits_for     uuid,                            -- the write that a person must settle

    lock_name     text,
    has_turn      boolean NOT NULL DEFAULT false,  -- holds its lock name
    ready_at      timestamptz NOT NULL DEFAULT now(),
    published_at  timestamptz,

    epoch         integer NOT NULL DEFAULT 0,      -- rises at every claim and every release
    worker        text,
    claimed_at    timestamptz,
    renewed_at    timestamptz,
    lease_until   timestamptz,
    hold_until    timestamptz,                     -- the lease is never renewed past this

    attempts      integer NOT NULL DEFAULT 0,
    attempt_open  boolean NOT NULL DEFAULT false,  -- the next claim continues the same attempt
    max_attempts  integer NOT NULL,
    time_left     interval NOT NULL,
    round         integer NOT NULL DEFAULT 0,      -- how often `matins retry` has reopened it
    stalled_since timestamptz,                     -- since when no worker has been able to run it
    tokens        bigint NOT NULL DEFAULT 0,
    catalogue     text,
    window_start  timestamptz,

    created_at    timestamptz NOT NULL DEFAULT now(),
    started_at    timestamptz,
    finished_at   timestamptz,

    UNIQUE (job, key),
    FOREIGN KEY (job, version) REFERENCES job_versions,
    CONSTRAINT running_needs_turn CHECK (state <> 'running' OR has_turn)
);
CREATE UNIQUE INDEX runs_one_turn ON runs (job, lock_name) WHERE has_turn;
CREATE INDEX runs_in_line ON runs (job, lock_name, created_at) WHERE state = 'queued';
CREATE INDEX runs_unsent ON runs (ready_at)
    WHERE state = 'queued' AND has_turn AND published_at IS NULL;
CREATE INDEX runs_sent ON runs (lane, published_at)
    WHERE state = 'queued' AND published_at IS NOT NULL;
CREATE INDEX runs_held ON runs (worker) WHERE worker IS NOT NULL;
CREATE INDEX runs_waiting ON runs (reason) WHERE state = 'waiting';
CREATE INDEX runs_covered ON runs (job, (coalesce(slot, created_at)))
    WHERE verdict IN ('acted', 'no-op');
CREATE INDEX runs_by_job ON runs (job, created_at);
CREATE INDEX runs_by_time ON runs (created_at);

CREATE TABLE run_events (
    run_id  uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
    id      bigint GENERATED ALWAYS AS IDENTITY,
    at      timestamptz NOT NULL DEFAULT now(),
    kind    text NOT NULL,
    actor   text,
    note    text,
    PRIMARY KEY (run_id, id)
);

CREATE TABLE steps (
    run_id       uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
    position     text NOT NULL,
    kind         text NOT NULL,
    name         text NOT NULL,
    status       text NOT NULL,
    arguments    json,
    result       json,
    error        text,
    tokens       bigint NOT NULL,
    attempt      integer NOT NULL,
    round        integer NOT NULL,
    worker       text NOT NULL,
    started_at   timestamptz NOT NULL,
    finished_at  timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (run_id, position)
);

-- No foreign key: a write's key, and an unsettled write, outlive the run's history.
CREATE TABLE writes (
    id            uuid PRIMARY KEY,                -- also the idempotency key
    run_id        uuid NOT NULL,
    position      text NOT NULL,
    job           text NOT NULL,
    skill         text NOT NULL,
    arguments     json NOT NULL,
    policy        text NOT NULL,
    key           text,
    key_ttl       interval NOT NULL,
    reserved      boolean NOT NULL,                -- holds its key
    state         text NOT NULL,
    result        json,
    error         text,
    tries         integer NOT NULL DEFAULT 0,      -- at settling it
    sender_run    uuid NOT NULL,
    sender_epoch  integer NOT NULL,
    deadline      timestamptz NOT NULL,
    created_at    timestamptz NOT NULL DEFAULT now(),
    settled_at    timestamptz
);
CREATE UNIQUE INDEX writes_one_key ON writes (job, key, skill) WHERE reserved;
CREATE INDEX writes_by_run ON writes (run_id);

CREATE TABLE duties (
    name          text PRIMARY KEY,
    claimed_at    timestamptz NOT NULL DEFAULT now(),
    steady_since  timestamptz NOT NULL DEFAULT now()  -- since when it has been claimed on time
);
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(SCHEMA)
