"""What needs a person, across the fleet."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from matins.app_context import AppContext
from matins.db.execution import recent, runs, writes
from matins.db.registry import faults, jobs
from matins.db.system import measures
from matins.db.workflow import questions
from matins.notify.causes import without_own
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
# Ids, times and counts, and not names such as db1.
_NUMBERS = re.compile(r"\b(?![1-5]\d\d\b)(\d[\w.:+-]*|[0-9a-f-]{8,})\b")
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
    key: str = ""  # The same for as long as it is the same trouble.


def concerns(app: AppContext) -> list[Concern]:
    """The most pressing first."""
    return [
        *_asked(app),
        *(_of("breaker", trouble) for trouble in troubles.of_breakers(app)),
        *(_of("undelivered", trouble) for trouble in troubles.of_channels(app)),
        *_held_up(app),
        *_together(app, [*_bad_endings(app), *_silent(app)]),
    ]


def _of(kind: Kind, trouble: Trouble, job: str | None = None) -> Concern:
    text, since = trouble.cause, trouble.since
    concern = Concern(kind=kind, text=text, job=job, since=since, fix=trouble.fix)
    return replace(concern, count=trouble.count, key=f"{kind} {trouble.check}")


def _asked(app: AppContext) -> Iterator[Concern]:
    for question in questions.unanswered(app.db, MOST):
        run = runs.get(app.db, question.root_id)
        yield Concern(
            kind="approval",
            text=question.message,
            job=run.job,
            run=run.id,
            since=question.asked_at,
            key=question.id,
        )
    for write in sorted(writes.unknown(app.db), key=lambda write: write.created_at)[:MOST]:
        # Until it parks or ends, the run may yet settle the write by itself.
        if (run := runs.get(app.db, write.run_id)).finished_at or run.reason == "unknown_write":
            trouble = troubles.of_unknown_write(run.job, write.skill, run.root_id)
            concern = _of("unknown_write", trouble, run.job)
            yield replace(concern, run=run.root_id, since=write.created_at, key=write.id)


def _held_up(app: AppContext) -> Iterator[Concern]:
    waiting, counts = measures.waiting(app.db), Counter[tuple[str, str]]()
    files = jobs.files_of(app.db, {job for job, _, _ in waiting})
    for job, reason, count in waiting:
        counts[files.get(job, job), reason] += count
    for (job, reason), count in counts.items():
        if reason in _HELD_UP:
            until, fix = _HELD_UP[reason]
            text = f"Runs are waiting {until}: {count:,}."
            yield Concern(
                kind="waiting", text=text, job=job, reason=reason, fix=fix, key=f"{job} {reason}"
            )


def _bad_endings(app: AppContext) -> Iterator[Concern]:
    """The last day's, and a job's last run for as long as it is kept. Newest first."""
    db, cutoff = app.db, app.db.now() - LATELY
    found = recent.lately(db, [*_KINDS], cutoff, MOST_ENDINGS)
    found += recent.partial(db, cutoff, MOST_ENDINGS)
    # One job's flood must not hide what another's last run said.
    listed = {each.job for each in found}
    troubled = faults.ended_badly(db, [*listed], MOST_ENDINGS)
    for last in recent.by_job(db, troubled, ("acted", "no-op", *_KINDS), 1).values():
        found += (each for each in last if each.outcome in _KINDS)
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
    alike: dict[tuple[object, ...], list[Concern]] = {}
    for each in found:
        job = str(each.job)
        instance = job.removeprefix(f"{files.get(job)}.")
        cause = _NUMBERS.sub("*", without_own(each.text, job, instance))
        alike.setdefault((files.get(job, job), each.kind, each.reason, cause), []).append(each)
    for key, (first, *rest) in alike.items():
        is_shared = any(each.job != first.job for each in rest)
        job = files.get(str(first.job), str(first.job)) if is_shared else str(first.job)
        yield replace(first, job=job, count=1 + len(rest), key=repr(key))
