"""The tables. The migrations make them and their indexes, and describe the less obvious columns.

A few are stored under an older name, which is the one that plain SQL has to use.
"""

from matins.db.tables.execution import (
    aliases,
    lanes,
    logs,
    run_events,
    runs,
    search_index,
    seen_events,
    spend,
    steps,
    writes,
)
from matins.db.tables.registry import (
    chained_events,
    job_status,
    job_versions,
    jobs,
    memories,
    schedules,
    skills,
    sources,
    subscriptions,
    switches,
)
from matins.db.tables.system import (
    audit,
    counted,
    counters,
    maintenance_tasks,
    outbox,
    processes,
    sends,
    sessions,
    tokens,
)
from matins.db.tables.workflow import externals, items, questions, stages

__all__ = [
    "aliases",
    "audit",
    "chained_events",
    "counted",
    "counters",
    "externals",
    "items",
    "job_status",
    "job_versions",
    "jobs",
    "lanes",
    "logs",
    "maintenance_tasks",
    "memories",
    "outbox",
    "processes",
    "questions",
    "run_events",
    "runs",
    "schedules",
    "search_index",
    "seen_events",
    "sends",
    "sessions",
    "skills",
    "sources",
    "spend",
    "stages",
    "steps",
    "subscriptions",
    "switches",
    "tokens",
    "writes",
]
