"""What a run's statements make of the findings of its scope. Pure."""

import uuid
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

from matins.db.execution.runs import Run
from matins.db.registry.findings import Finding
from matins.definitions import ladder
from matins.definitions.job import Job
from matins.definitions.reporting import Notify
from matins.findings import THE_JOB, Stated, Statement, listed_in


@dataclass(frozen=True)
class Changes:
    new: list[Finding] = field(default_factory=list)
    worse: list[Finding] = field(default_factory=list)
    resolved: list[Finding] = field(default_factory=list)
    open: list[Finding] = field(default_factory=list)  # All that are unresolved, changed or not.

    @property
    def news(self) -> list[Finding]:
        return [*self.new, *self.worse, *self.resolved]

    def escalated_to(self, channel: str) -> Self:
        lists = vars(self).items()
        return replace(self, **{k: [f for f in v if channel in f.escalated_to] for k, v in lists})

    def as_json(self) -> dict[str, list[dict[str, Any]]]:
        return {name: [each.as_json() for each in found] for name, found in vars(self).items()}


def advance(
    known: Sequence[Finding], statements: Sequence[Statement], run: Run, job: Job, now: datetime
) -> tuple[Changes, list[Finding]]:
    """What has changed, and every finding that needs storing."""
    before = {finding.name: finding for finding in known}
    after, changes = dict(before), Changes()
    stated_in = {finding.name: each for each in statements for finding in each.findings}
    for stated in listed_in(statements):
        statement, old = stated_in[stated.name], before.get(stated.name)
        if old and old.resolved_at and old.resolved_at > statement.as_of:
            continue  # A slow or retried run must not bring back what has since gone.
        finding = _seen(old, stated, statement, run, now)
        after[stated.name] = finding = scheduled(finding, job.notify)
        if old is None or old.resolved_at:
            changes.new.append(finding)
        elif stated.rank > old.rank:
            changes.worse.append(finding)
    if _speaks_for_its_scope(run):
        for finding in _left_out(known, stated_in, statements, job):
            after[finding.name] = finding = replace(finding, misses=finding.misses + 1)
            if finding.misses >= job.notify.resolve_after:
                after[finding.name] = finding = resolved(finding, now, by=None)
                changes.resolved.append(finding)
    changes.open.extend(sorted((f for f in after.values() if not f.resolved_at), key=_worst))
    return changes, [each for name, each in after.items() if each != before.get(name)]


def scheduled(finding: Finding, notify: Notify) -> Finding:
    """With its next reminder, and the channels that it has reached."""
    if finding.state != "open":
        return replace(finding, due_at=None)
    steps, waited = notify.ladder_for(finding.severity), finding.noticed_at - finding.raised_at
    due = ladder.next_after(steps, waited)
    reached = sorted({*finding.escalated_to, *ladder.reached(steps, waited)})
    return replace(finding, due_at=finding.raised_at + due if due else None, escalated_to=reached)


def acknowledged(finding: Finding, by: str) -> Finding:
    return replace(finding, state="acknowledged", handled_by=by, due_at=None)


def resolved(finding: Finding, now: datetime, by: str | None) -> Finding:
    return replace(finding, state="resolved", resolved_at=now, handled_by=by, due_at=None)


def _seen(
    old: Finding | None, stated: Stated, statement: Statement, run: Run, now: datetime
) -> Finding:
    sighting: dict[str, Any] = vars(stated) | {"step": statement.step, "run_id": run.id}
    raised: dict[str, Any] = {"state": "open", "raised_at": now, "noticed_at": now}
    if old is None or old.resolved_at:
        # It keeps its id, and so its mute: that is for a finding that comes and goes.
        id, muted_until = (old.id, old.muted_until) if old else (str(uuid.uuid4()), None)
        return Finding(
            **sighting,
            **raised,
            id=id,
            job=run.job,
            scope=run.scope,
            first_seen=statement.as_of,
            last_seen=statement.as_of,
            escalated_to=[],
            muted_until=muted_until,
        )
    finding = replace(old, **sighting, misses=0, last_seen=max(old.last_seen, statement.as_of))
    if old.state == "acknowledged" and stated.rank > old.rank:
        return replace(finding, **raised, handled_by=None)
    return finding


def _speaks_for_its_scope(run: Run) -> bool:
    """An event is about one thing among many, and a backfill is about the past."""
    return run.trigger != "backfill" and (run.event is None or bool(run.scope))


def _left_out(
    known: Sequence[Finding], listed: Collection[str], statements: Sequence[Statement], job: Job
) -> Iterator[Finding]:
    by_step = {each.step: each for each in statements if each.thorough and not each.reused}
    can_state = {id for id, step in job.graph.steps.items() if step.agent}
    can_state |= {THE_JOB} if job.findings else set()
    for finding in known:
        # If its step has been renamed or removed, the others speak for it together.
        judges = [by_step.get(id) for id in {finding.step} & can_state or can_state]
        clear = all(each and each.as_of > finding.last_seen for each in judges)
        if judges and clear and not finding.resolved_at and finding.name not in listed:
            yield finding


def _worst(finding: Finding) -> tuple[int, datetime]:
    return -finding.rank, finding.first_seen
