"""What belongs to a job."""

from sqlalchemy import ARRAY, JSON, BigInteger, Boolean, Date, Integer, Text
from sqlalchemy.dialects.postgresql import INTERVAL

from matins.db.tables.base import Id, OptionalJson, Time, optional, primary, required, table

jobs = table(
    "jobs",
    primary("name", Text),
    required("version", Integer),
    required("applied_at", Time),
    optional("removed_at", Time),
    optional("owner", Text),
    optional("review_by", Date),
    optional("secrets", ARRAY(Text)),
    required("has_instances", Boolean),
    optional("instance_of", Text),
    required("tags", ARRAY(Text)),
    optional("description", Text),
    required("enabled", Boolean),
    required("lane", Text),
)

job_versions = table(
    "job_versions",
    primary("job", Text),
    primary("version", Integer),
    required("source", Text),
    required("spec", JSON),
    required("created_at", Time),
    required("includes", JSON),
    optional("actor", Text),
    optional("restores", Integer),
    required("edited", Boolean),
    required("shared_vars", JSON),
    required("has_instances", Boolean),
    optional("instance_of", Text),
    optional("made_from", Integer),
)

schedules = table(
    "schedules",
    primary("job", Text),
    primary("name", Text),
    optional("next_slot", Time),
    optional("due_at", Time),
    optional("error", Text),
    required("created_at", Time),
)

sources = table(
    "sources",
    primary("job", Text),
    primary("name", Text),
    optional("place", OptionalJson),
    required("due_at", Time),
    optional("holder", Id),
    optional("error", Text),
    required("polled_at", Time),
    required("patience", INTERVAL),
    required("overdue", Boolean),
)

subscriptions = table(
    "subscriptions",
    primary("job", Text),
    primary("name", Text),
    required("upstream", Text),
    optional("step", Text),
    required("verdicts", ARRAY(Text)),
)

chained_events = table(
    "relays",
    primary("serial", BigInteger),
    required("job", Text),
    required("name", Text),
    required("event", JSON),
    required("input", JSON),
)

job_status = table(
    "standings",
    primary("job", Text),
    optional("fingerprint", Text),
    optional("trouble", Text),
    required("permanent_failures", Integer),
    optional("skills", OptionalJson),
    required("watched_from", Time),
    optional("repeated_at", Time),
    required("check_at", Time),
    optional("overdue_since", Time),
    optional("overdue_on", Text),
    optional("overdue_why", Text),
    optional("review_announced", Date),
    optional("muted_until", Time),
)

switches = table(
    "switches",
    primary("kind", Text),
    primary("job", Text),
    required("actor", Text),
    optional("note", Text),
    required("at", Time),
    optional("until", Time),
)

memories = table(
    "memories",
    primary("job", Text),
    required("value", JSON),
    required("updated_at", Time),
    required("updated_by", Text),
    optional("expires_at", Time),
)

skills = table(
    "skills",
    primary("name", Text),
    required("spec", JSON),
)

findings = table(
    "findings",
    primary("id", Id),
    required("job", Text),
    required("scope", Text),
    required("name", Text),
    required("subject", Text),
    required("severity", Text),
    required("summary", Text),
    optional("evidence", Text),
    required("unverified", ARRAY(Text)),
    required("state", Text),
    optional("muted_until", Time),
    required("step", Text),
    required("misses", Integer),
    required("run_id", Id),
    required("first_seen", Time),
    required("last_seen", Time),
    optional("resolved_at", Time),
    optional("handled_by", Text),
    required("raised_at", Time),
    required("noticed_at", Time),
    optional("due_at", Time),
    required("escalated_to", ARRAY(Text)),
)

scopes = table(
    "scopes",
    primary("job", Text),
    primary("scope", Text),
    optional("fingerprint", Text),
    optional("trouble", Text),
    required("last_seen", Time),
)

reusable = table(
    "reusable",
    primary("job", Text),
    primary("scope", Text),
    primary("step", Text),
    required("run_id", Id),
    required("asked_at", Time),
    optional("record", OptionalJson),
)

handled = table(
    "handled",
    primary("job", Text),
    primary("id", Id),
    required("expires_at", Time),
)
