"""What needs a person, across the fleet."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from matins.app_context import AppContext
from matins.db.execution import recent, runs, writes
from matins.db.system import measures, outbox
from matins.db.workflow import questions
from matins.notify.messages import PLACEHOLDERS
from matins.operations.listings import Report
from matins.outcome import PARTIAL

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
]

LATELY = timedelta(hours=24)
# Of questions, of unknown writes, and of each job's bad endings.
MOST = 25
_SLOW_DELIVERY_SECONDS = 300
_MOST_PARTIAL = 1000
_KINDS: dict[str, Kind] = {"blocked": "blocked", "failed": "failed"}
_BAD = tuple(_KINDS)
_HELD_UP = {"halted": "until the halt is lifted", "daily_limit": "for room under a daily limit"}


@dataclass(frozen=True, kw_only=True)
class Concern:
    kind: Kind
    text: str
    job: str | None = None
    run: str | None = None
    reason: str | None = None
    since: datetime | None = None
    count: int = 1


def concerns(app: AppContext, jobs: list[Report]) -> list[Concern]:
    """The most pressing first. `jobs` is the job registry."""
    return [*_waiting(app), *_bad_endings(app, jobs), *_silent(jobs), *_undelivered(app)]


def _waiting(app: AppContext) -> Iterator[Concern]:
    for question in questions.unanswered(app.db, MOST):
        run = runs.get(app.db, question.root_id)
        yield Concern(
            kind="approval", text=question.message, job=run.job, run=run.id, since=question.asked_at
        )
    for write in sorted(writes.unknown(app.db), key=lambda write: write.created_at)[:MOST]:
        # Until it parks or ends, the run may yet settle the write by itself.
        if (run := runs.get(app.db, write.run_id)).finished_at or run.reason == "unknown_write":
            text = f"Nobody knows whether {write.skill} took effect."
            yield Concern(
                kind="unknown_write",
                text=text,
                job=run.job,
                run=run.root_id,
                since=write.created_at,
            )
    for job, reason, count in measures.waiting(app.db):
        if until := _HELD_UP.get(reason):
            text = f"Runs are waiting {until}: {count:,}."
            yield Concern(kind="waiting", text=text, job=job, reason=reason)


def _bad_endings(app: AppContext, jobs: list[Report]) -> Iterator[Concern]:
    """The last day's, alike ones together, and a job's last run for as long as it is kept."""
    cutoff = app.db.now() - LATELY
    troubled = {j["name"] for j in jobs if (j["last_verdict"] or j["last_state"]) in _BAD}
    alike: dict[tuple[str, str, str | None], list[recent.Ending]] = {}
    for job, endings in recent.by_job(app.db, [j["name"] for j in jobs], _BAD, MOST).items():
        for ending in endings:
            stands = ending.finished_at > cutoff or (job in troubled and ending is endings[0])
            if stands and ending.reason != "rejected":  # A person has decided that already.
                alike.setdefault((job, ending.outcome, ending.reason), []).append(ending)
    for ending in recent.partial(app.db, cutoff, _MOST_PARTIAL):
        alike.setdefault((ending.job, PARTIAL, None), []).append(ending)
    for newest, *rest in sorted(alike.values(), key=lambda e: e[0].finished_at, reverse=True):
        yield Concern(
            kind=_KINDS.get(newest.outcome, "partial"),
            text=newest.headline or "",
            job=newest.job,
            run=newest.id,
            reason=newest.reason if newest.outcome in _KINDS else None,
            since=newest.finished_at,
            count=1 + len(rest),
        )


def _silent(jobs: list[Report]) -> Iterator[Concern]:
    for job in jobs:
        if since := job["overdue_since"]:
            text = "It should have run by now, and has not."
            yield Concern(kind="overdue", text=text, job=job["name"], since=since)
        for trigger, error in {"Its schedule": job["problem"], **job["sources"]}.items():
            if error:
                yield Concern(kind="trigger", text=f"{trigger}: {error}", job=job["name"])


def _undelivered(app: AppContext) -> Iterator[Concern]:
    troubles = {
        backlog.channel: (backlog.messages, "Nothing has sent them yet.")
        for backlog in measures.outbox_backlog(app.db)
        if backlog.oldest_seconds > _SLOW_DELIVERY_SECONDS
    }
    troubles |= {channel: (count, error) for channel, count, error in outbox.in_trouble(app.db)}
    for channel, (count, error) in troubles.items():
        to = "the default channels" if channel in PLACEHOLDERS else channel
        yield Concern(kind="undelivered", text=f"To {to}: {error}", count=count)
