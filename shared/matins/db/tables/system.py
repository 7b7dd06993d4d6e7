"""What belongs to the fleet as a whole."""

from sqlalchemy import ARRAY, JSON, BigInteger, Boolean, Double, Integer, Text

from matins.db.tables.base import Id, Time, optional, primary, required, table

outbox = table(
    "outbox",
    primary("message", Id),
    primary("channel", Text),
    required("serial", BigInteger),
    optional("job", Text),
    optional("run_id", Id),
    required("body", JSON),
    required("text", Text),
    optional("urgency", Text),
    required("state", Text),
    optional("counted_at", Time),
    required("parts_sent", Integer),
    required("tries", Integer),
    required("due_at", Time),
    optional("error", Text),
    required("created_at", Time),
    optional("finished_at", Time),
    optional("held_by", Text),
)

alert_groups = table(
    "alert_groups",
    primary("channel", Text),
    primary("job", Text),
    primary("cause", Text),
    required("open", ARRAY(Text)),
    required("raised", JSON),
    required("recovered", JSON),
    optional("raised_at", Time),
    optional("told_at", Time),
    optional("due_at", Time),
)

outages = table(
    "outages",
    primary("breaker", Text),
    required("subject", Text),
    required("channels", ARRAY(Text)),
)

sends = table(
    "sends",
    required("endpoint", Text),
    required("at", Time),
)

audit = table(
    "audit",
    primary("id", BigInteger),
    required("at", Time),
    required("actor", Text),
    required("action", Text),
    optional("job", Text),
    optional("run_id", Id),
    optional("note", Text),
)

maintenance_tasks = table(
    "duties",
    primary("name", Text),
    required("claimed_at", Time),
    required("steady_since", Time),
)

processes = table(
    "processes",
    primary("name", Text),
    required("role", Text),
    required("lanes", ARRAY(Text)),
    required("alive_until", Time),
    required("slots", JSON),
)

counters = table(
    "counters",
    primary("name", Text),
    primary("labels", ARRAY(Text)),
    required("value", Double),
)

counted = table(
    "counted",
    required("until", Time),
)

tokens = table(
    "tokens",
    primary("name", Text),
    required("role", Text),
    required("digest", Text),
    required("created_at", Time),
    required("created_by", Text),
)

sessions = table(
    "sessions",
    primary("digest", Text),
    optional("token", Text),
    required("expires_at", Time),
    optional("name", Text),
    optional("role", Text),
)

revocations = table(
    "revocations",
    primary("name", Text),
    required("at", Time),
    required("stands", Boolean),
)

submissions = table(
    "submissions",
    primary("digest", Text),
    required("at", Time),
    optional("onward", Text),
)
