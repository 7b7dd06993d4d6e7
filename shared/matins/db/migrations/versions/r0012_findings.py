"""Findings, mutes and timed pauses; runs that can be reused; handled items; files."""

from alembic import op

revision = "0012"
down_revision = "0011"

SQL = """
-- One row for each subject, which is opened again if the trouble comes back.
CREATE TABLE findings (
    id           uuid PRIMARY KEY,
    job          text NOT NULL,
    scope        text NOT NULL,  -- Empty for the whole job.
    name         text NOT NULL,  -- The subject, without the differences that do not count.
    subject      text NOT NULL,
    severity     text NOT NULL,
    summary      text NOT NULL,
    evidence     text,
    unverified   text[] NOT NULL,
    state        text NOT NULL,
    muted_until  timestamptz,
    step         text NOT NULL,  -- The last to list it. Empty for the job's `findings`.
    misses       int NOT NULL,   -- How often in a row that step has since left it out.
    run_id       uuid NOT NULL,
    first_seen   timestamptz NOT NULL,
    last_seen    timestamptz NOT NULL,
    resolved_at  timestamptz,
    handled_by   text,           -- Who acknowledged or resolved it.
    -- Reminders count from `raised_at`. They have been sent up to `noticed_at`.
    raised_at    timestamptz NOT NULL,
    noticed_at   timestamptz NOT NULL,
    due_at       timestamptz,
    escalated_to text[] NOT NULL,
    UNIQUE (job, scope, name)
);
CREATE INDEX findings_unresolved ON findings (job, scope) WHERE resolved_at IS NULL;
CREATE INDEX findings_due ON findings (due_at) WHERE due_at IS NOT NULL;

-- What a run is told of them as it is claimed. A function keeps that statement short.
CREATE FUNCTION open_findings(of_job text, lock_name text, key text) RETURNS json
LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN (
    SELECT json_agg(worst) FROM (
        SELECT subject, severity, step, misses FROM findings
        WHERE job = of_job AND resolved_at IS NULL
        AND scope = CASE WHEN lock_name IN (of_job, key) THEN '' ELSE lock_name END
        ORDER BY array_position(ARRAY['critical', 'warning'], severity), first_seen, name
        LIMIT 50) worst);
END $$;

-- What `standings` has for a whole job, for each of its scopes.
CREATE TABLE scopes (
    job         text NOT NULL,
    scope       text NOT NULL,
    fingerprint text,
    trouble     text,
    last_seen   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (job, scope)
);
CREATE INDEX scopes_by_age ON scopes (last_seen);
-- The scopes that last ended as their job did start from its fingerprint, so nothing is sent again.
INSERT INTO scopes (job, scope, fingerprint, trouble)
SELECT job, lock_name, fingerprint, nullif(trouble, 'failed') FROM standings JOIN (
    SELECT job, lock_name, verdict,
           first_value(verdict) OVER (PARTITION BY job ORDER BY finished_at DESC) AS latest
    FROM (SELECT DISTINCT ON (job, lock_name) job, lock_name, verdict, finished_at FROM runs
          WHERE state = 'done' AND parent_id IS NULL AND pruned_at IS NULL
          AND lock_name <> job AND lock_name <> key
          ORDER BY job, lock_name, finished_at DESC) each) last USING (job)
WHERE verdict = latest AND fingerprint <> 'failed';

-- For each agent step with `reuse`, the last run that asked the model.
CREATE TABLE reusable (
    job      text NOT NULL,
    scope    text NOT NULL,
    step     text NOT NULL,
    run_id   uuid NOT NULL,
    asked_at timestamptz NOT NULL,
    record   json,  -- Null until the step has ended.
    PRIMARY KEY (job, scope, step)
);
CREATE INDEX reusable_by_age ON reusable (asked_at);

-- An id is a digest of the item's own.
CREATE TABLE handled (
    job        text NOT NULL,
    id         uuid NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (job, id)
);
CREATE INDEX handled_by_expiry ON handled (expires_at);

-- The ids that go into `handled` if their run succeeds.
CREATE TABLE handling (
    call_id uuid NOT NULL,
    lasts   interval NOT NULL,
    run_id  uuid NOT NULL,
    root_id uuid NOT NULL,
    ids     uuid[] NOT NULL,
    PRIMARY KEY (call_id, lasts)
);
CREATE INDEX handling_by_run ON handling (root_id);

CREATE TABLE files (
    id           uuid PRIMARY KEY,
    call_id      uuid NOT NULL,
    run_id       uuid NOT NULL,
    root_id      uuid NOT NULL,
    name         text NOT NULL,
    content_type text NOT NULL,
    content      bytea NOT NULL,
    created_at   timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX files_by_run ON files (root_id);

ALTER TABLE runs
    ADD open_findings json,  -- Those of its scope, as it began.
    ADD statements    json,  -- What each of its steps said of findings.
    ADD reused        uuid;
ALTER TABLE stages ADD statements json;
ALTER TABLE standings ADD muted_until timestamptz;
ALTER TABLE switches ADD until timestamptz;
ALTER TABLE outbox ADD held_by text;  -- Null for the daily cap, too.
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(SQL)
