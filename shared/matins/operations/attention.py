"""What needs a person, across the fleet."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from matins.app_context import AppContext
from matins.db.execution import recent, runs, writes
from matins.db.registry import faults, jobs
from matins.db.system import measures
from matins.db.workflow import questions
from matins.notify.causes import in_general
from matins.operations import troubles
from matins.operations.troubles import Trouble

Kind = Literal[
    "approval",
    "unknown_write",
    "blocked",
    "failed",
    "partial",
    "waiting",
    "overdue",
    "trigger",
    "undelivered",
    "breaker",
]

LATELY = timedelta(hours=24)
MOST = 25  # Of questions, and of unknown writes.
MOST_ENDINGS = 500  # Of each kind.
_MOST_TROUBLED = 100
_KINDS: dict[str, Kind] = {"blocked": "blocked", "failed": "failed"}
_HELD_UP = {
    "halted": ("until the halt is lifted", "`matins unhalt` lets them go on."),
    "daily_limit": ("for room under a daily limit", "They go on then, or if it is raised."),
}


@dataclass(frozen=True, kw_only=True)
class Concern:
    kind: Kind
    text: str
    job: str | None = None
    run: str | None = None
    reason: str | None = None
    since: datetime | None = None
    count: int = 1
    fix: str = ""


def concerns(app: AppContext) -> list[Concern]:
    """The most pressing first."""
    return [
        *_asked(app),
        *(_of("breaker", trouble) for trouble in troubles.of_breakers(app)),
        *_together(app, [*_held_up(app), *_bad_endings(app), *_silent(app)]),
        *(_of("undelivered", trouble) for trouble in troubles.of_channels(app)),
    ]


def _of(kind: Kind, trouble: Trouble, job: str | None = None) -> Concern:
    text, since = trouble.cause, trouble.since
    return Concern(kind=kind, text=text, job=job, since=since, count=trouble.count, fix=trouble.fix)


def _asked(app: AppContext) -> Iterator[Concern]:
    for question in questions.unanswered(app.db, MOST):
        run = runs.get(app.db, question.root_id)
        yield Concern(
            kind="approval", text=question.message, job=run.job, run=run.id, since=question.asked_at
        )
    for write in sorted(writes.unknown(app.db), key=lambda write: write.created_at)[:MOST]:
        # Until it parks or ends, the run may yet settle the write by itself.
        if (run := runs.get(app.db, write.run_id)).finished_at or run.reason == "unknown_write":
            trouble = troubles.of_unknown_write(run.job, write.skill, run.root_id)
            concern = _of("unknown_write", trouble, run.job)
            yield replace(concern, run=run.root_id, since=write.created_at)


def _held_up(app: AppContext) -> Iterator[Concern]:
    for job, reason, count in measures.waiting(app.db):
        if reason in _HELD_UP:
            until, fix = _HELD_UP[reason]
            text = f"Runs are waiting {until}: {count:,}."
            yield Concern(kind="waiting", text=text, job=job, reason=reason, fix=fix)


def _bad_endings(app: AppContext) -> Iterator[Concern]:
    """The last day's, and a job's last run for as long as it is kept. Newest first."""
    db, cutoff = app.db, app.db.now() - LATELY
    found = recent.lately(db, [*_KINDS], cutoff, MOST_ENDINGS)
    found += recent.partial(db, cutoff, MOST_ENDINGS)
    troubled = faults.ended_badly(db, _MOST_TROUBLED)
    for last in recent.by_job(db, troubled, ("acted", "no-op", *_KINDS), 1).values():
        found += (each for each in last if each.outcome in _KINDS and each.finished_at <= cutoff)
    for ending in sorted(found, key=lambda each: each.finished_at, reverse=True):
        if ending.reason != "rejected":  # A person has decided that already.
            yield Concern(
                kind=_KINDS.get(ending.outcome, "partial"),
                text=ending.headline or "",
                job=ending.job,
                run=ending.id,
                reason=ending.reason if ending.outcome in _KINDS else None,
                since=ending.finished_at,
                fix=f"Once the cause is fixed, `matins retry {ending.id[:8]}` carries on.",
            )


def _silent(app: AppContext) -> Iterator[Concern]:
    for fault in faults.of_triggers(app.db):
        kind: Kind = "overdue" if fault.kind == "overdue" else "trigger"
        yield _of(kind, troubles.of_trigger(fault), fault.job)


def _together(app: AppContext, found: list[Concern]) -> Iterator[Concern]:
    """Those of one job, or of its instances, that have one cause."""
    files = jobs.files_of(app.db, {str(each.job) for each in found})
    alike: dict[object, list[Concern]] = {}
    for each in found:
        job = str(each.job)
        cause = in_general(each.text, job, job.removeprefix(f"{files.get(job)}."))
        alike.setdefault((files.get(job, job), each.kind, each.reason, cause), []).append(each)
    for first, *rest in alike.values():
        is_shared = any(each.job != first.job for each in rest)
        job = files.get(str(first.job), str(first.job)) if is_shared else str(first.job)
        yield replace(first, job=job, count=1 + len(rest))
