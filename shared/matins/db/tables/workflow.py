"""The state of a run's workflow."""

from sqlalchemy import ARRAY, JSON, Boolean, Integer, Text
from sqlalchemy.dialects.postgresql import INTERVAL

from matins.db.tables.base import Id, OptionalJson, Time, optional, primary, required, table

stages = table(
    "stages",
    primary("id", Id),
    required("run_id", Id),
    required("first_retry", Integer, stored_as="first_round"),
    required("retry", Integer, stored_as="round"),
    required("step", Text),
    required("iteration", Integer, stored_as="lap"),
    required("kind", Text),
    optional("feedback", OptionalJson),
    required("state", Text),
    required("superseded", Boolean),
    required("sent_back", Boolean),
    optional("total", Integer),
    optional("sees", ARRAY(Id)),
    required("stops", Boolean),
    required("cap", Integer),
    optional("attempts", Integer),
    optional("time_limit", INTERVAL),
    optional("verdict", Text),
    optional("reason", Text),
    optional("summary", Text),
    optional("details", Text),
    optional("output", OptionalJson),
    required("fatal", Boolean),
    required("started_at", Time),
    optional("finished_at", Time),
    optional("statements", OptionalJson),
)

items = table(
    "items",
    primary("stage_id", Id),
    primary("number", Integer),
    required("run_id", Id),
    optional("name", Text),
    optional("value", OptionalJson),
    required("needs", ARRAY(Integer)),
    required("unblocks", ARRAY(Integer)),
    required("blockers", Integer),
    required("state", Text),
    required("fatal", Boolean),
    optional("lane", Text),
)

questions = table(
    "questions",
    primary("id", Id),
    required("run_id", Id),
    required("root_id", Id),
    required("position", Text),
    required("retry", Integer, stored_as="round"),
    required("step", Text),
    required("message", Text),
    optional("details", Text),
    optional("wants", OptionalJson),
    required("asking", JSON),
    required("state", Text),
    required("asked_at", Time),
    required("noticed_at", Time),
    optional("due_at", Time),
    optional("decided_by", Text),
    optional("comment", Text),
    optional("output", OptionalJson),
    optional("decided_at", Time),
)

externals = table(
    "externals",
    primary("id", Id),
    required("run_id", Id),
    required("step", Text),
    required("calls_back", Boolean),
    optional("retry", Integer, stored_as="round"),
    optional("deadline", Time),
    optional("result", OptionalJson),
    optional("received_at", Time),
)
