"""Child runs, stages, questions, outside work, and where each version came from."""

from alembic import op

revision = "0005"
down_revision = "0004"

SCHEMA = """
ALTER TABLE job_versions ADD actor text, ADD restores integer;  -- the version that it copies

ALTER TABLE runs
    ADD parent_id     uuid REFERENCES runs ON DELETE CASCADE,
    ADD has_children  boolean NOT NULL DEFAULT false,
    ADD stirred       boolean NOT NULL DEFAULT false,  -- what it waits for may have come meanwhile
    ADD errors        integer NOT NULL DEFAULT 0,      -- attempts that ended in one
    -- Against the run's limits, since it last started afresh. These replace `lost_tokens` and
    -- `lost_cost`. A child that ends hands its counts to its parent.
    ADD spent_tokens  bigint NOT NULL DEFAULT 0,
    ADD spent_cost    float8 NOT NULL DEFAULT 0,
    ADD writes_made   integer NOT NULL DEFAULT 0,
    ADD write_held    boolean NOT NULL DEFAULT false;  -- one more is on its way

UPDATE runs SET (spent_tokens, spent_cost, writes_made) = (
    SELECT lost_tokens + coalesce(sum(s.tokens), 0), lost_cost + coalesce(sum(s.cost), 0),
           count(*) FILTER (WHERE kind = 'write' AND status = 'ok')
    FROM steps s WHERE run_id = runs.id AND s.round >= first_round)
WHERE pruned_at IS NULL AND state <> 'skipped' AND coalesce(verdict, 'blocked') = 'blocked';

-- A child has its parent's lock name, and never takes a turn of its own.
DROP INDEX runs_one_turn, runs_in_line, runs_covered, runs_by_job, runs_by_time, runs_to_prune;
CREATE UNIQUE INDEX runs_one_turn ON runs (job, lock_name) WHERE has_turn AND parent_id IS NULL;
CREATE INDEX runs_in_line ON runs (job, lock_name, created_at)
    WHERE state = 'queued' AND parent_id IS NULL;
CREATE INDEX runs_covered ON runs (job, (coalesce(slot, created_at)))
    WHERE verdict IN ('acted', 'no-op') AND parent_id IS NULL;
CREATE INDEX runs_by_job ON runs (job, created_at) WHERE parent_id IS NULL AND pruned_at IS NULL;
CREATE INDEX runs_by_time ON runs (created_at) WHERE parent_id IS NULL AND pruned_at IS NULL;
CREATE INDEX runs_to_prune ON runs (finished_at)
    WHERE finished_at IS NOT NULL AND pruned_at IS NULL AND parent_id IS NULL;
CREATE INDEX runs_by_parent ON runs (parent_id, finished_at) WHERE parent_id IS NOT NULL;

-- One go at one step of a workflow.
CREATE TABLE stages (
    id           uuid PRIMARY KEY,
    run_id       uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
    first_round  integer NOT NULL,
    round        integer NOT NULL,
    step         text NOT NULL,
    lap          integer NOT NULL,                -- which go at the step this is
    kind         text NOT NULL,
    feedback     json,
    state        text NOT NULL DEFAULT 'running',
    superseded   boolean NOT NULL DEFAULT false,  -- by a later lap
    sent_back    boolean NOT NULL DEFAULT false,  -- its failure used up one of `on_fail.times`

    total        integer,                         -- its items, if it is spread over child runs
    sees         uuid[],                          -- the stages whose outputs they get
    stops        boolean NOT NULL DEFAULT true,   -- at the first item that fails
    cap          integer NOT NULL DEFAULT 0,      -- how many may be open; none while winding down
    attempts     integer,
    time_limit   interval,

    verdict      text,
    reason       text,
    summary      text,
    details      text,
    output       json,
    fatal        boolean NOT NULL DEFAULT false,  -- no `on_fail` applies
    started_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at  timestamptz
);
CREATE INDEX stages_by_run ON stages (run_id);

CREATE TABLE items (
    stage_id  uuid NOT NULL REFERENCES stages ON DELETE CASCADE,
    number    integer NOT NULL,
    run_id    uuid NOT NULL UNIQUE DEFAULT gen_random_uuid(),  -- of its child, once it has one
    name      text,
    value     json,
    needs     integer[] NOT NULL,
    unblocks  integer[] NOT NULL,
    blockers  integer NOT NULL,                                -- its needs that are not yet done
    state     text NOT NULL DEFAULT 'pending',
    fatal     boolean NOT NULL DEFAULT false,
    PRIMARY KEY (stage_id, number)
);
CREATE INDEX items_ready ON items (stage_id, number) WHERE state = 'pending' AND blockers = 0;

CREATE TABLE questions (
    id           uuid PRIMARY KEY,                -- a new one each time it is put
    run_id       uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
    root_id      uuid NOT NULL,
    position     text NOT NULL,
    round        integer NOT NULL,
    step         text NOT NULL,
    message      text NOT NULL,
    details      text,
    wants        json,                            -- if the answer gives the step its output
    asking       json NOT NULL,
    state        text NOT NULL DEFAULT 'open',
    asked_at     timestamptz NOT NULL DEFAULT now(),
    noticed_at   timestamptz NOT NULL DEFAULT now(),
    due_at       timestamptz,                     -- its next reminder, escalation or expiry
    decided_by   text,
    comment      text,
    output       json,
    decided_at   timestamptz
);
CREATE INDEX questions_by_run ON questions (run_id, position);
CREATE INDEX questions_by_root ON questions (root_id);
CREATE INDEX questions_due ON questions (due_at) WHERE state = 'open';

CREATE TABLE externals (
    id           uuid PRIMARY KEY,
    run_id       uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
    step         text NOT NULL,
    calls_back   boolean NOT NULL,
    round        integer,
    deadline     timestamptz,
    result       json,
    received_at  timestamptz
);
CREATE INDEX externals_by_run ON externals (run_id);
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(SCHEMA)
