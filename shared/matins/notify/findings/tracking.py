"""Stores what runs and people do to findings, and tells the channels that must know."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from matins.db.database import Transaction
from matins.db.execution import runs
from matins.db.execution.runs import Run
from matins.db.registry import findings
from matins.db.registry.findings import Finding
from matins.db.registry.jobs import Version
from matins.definitions import ladder
from matins.definitions.reporting import Notify
from matins.findings import listed_in
from matins.notify.findings import life, wording
from matins.notify.findings.life import Changes
from matins.notify.messages import Message, channels_for, post
from matins.outcome import Outcome


def record(tx: Transaction, version: Version, run: Run, outcome: Outcome) -> Changes:
    """As the run ends."""
    names = [stated.name for stated in listed_in(outcome.statements)]
    if not (names or run.open_findings):  # So a healthy run costs no statement.
        return Changes()
    known = findings.lock(tx, run.job, run.scope, also=names)
    changes, changed = life.advance(known, outcome.statements, run, version.job, tx.clock())
    findings.save(tx, changed)
    _close_incidents(tx, version, changes.resolved)
    return changes


def tell_escalations(
    tx: Transaction, version: Version, changes: Changes, run: Run, besides: Collection[str]
) -> None:
    """A channel that a finding was escalated to hears what becomes of it, and of no other."""
    for channel in {name for each in changes.news for name in each.escalated_to} - {*besides}:
        lists = replace(changes.escalated_to(channel), open=[]).as_json()
        message = Message(event="finding", headline=wording.headline(lists), findings=lists)
        post(tx, message.about(run).with_files_of(tx, run), version, to=[channel])


def follow_up(tx: Transaction, version: Version | None, job: str, scope: str) -> None:
    """Remind and escalate, as is due. A job that has been removed has no `version`."""
    known = findings.lock(tx, job, scope)
    now = tx.clock()
    due = [each for each in known if each.due_at and each.due_at <= now]
    if version is None:
        findings.save(tx, [replace(each, due_at=None) for each in due])
        return
    notify = version.job.notify
    first = channels_for(notify, news=True, problem=False)
    noticed: list[Finding] = []
    by_channel: defaultdict[tuple[str, str], list[Finding]] = defaultdict(list)
    for finding in due:
        since, waited = finding.noticed_at - finding.raised_at, now - finding.raised_at
        reached = {*finding.escalated_to}
        if nudge := ladder.nudge(notify.ladder_for(finding.severity), since, waited):
            for channel in {*nudge.channels, *(first if nudge.also_first else ())}:
                by_channel[channel, nudge.reason].append(finding)
                reached.add(channel)
        noticed.append(replace(finding, noticed_at=now, escalated_to=sorted(reached)))
    findings.save(tx, [life.scheduled(each, notify) for each in noticed])
    # One message for all the channels that get the same, since a default may be among the others.
    alike: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for (channel, reason), found in by_channel.items():
        alike[reason, *(each.id for each in found)].append(channel)
    for (reason, *_), channels in alike.items():
        message = _reminder(reason, by_channel[channels[0], reason], now)
        post(tx, message.with_files_of(tx, runs.get(tx, str(message.run))), version, to=channels)


def attend(tx: Transaction, version: Version | None, finding: Finding) -> None:
    """Store a person's acknowledgement or resolution, and pass it on."""
    findings.save(tx, [finding])
    headline = f"{finding.state.capitalize()} by {finding.handled_by}: {finding.subject}"
    if not finding.resolved_at:
        _tell_pagers(
            tx, version, _message("acknowledged", headline, Changes(open=[finding])), [finding]
        )
        return
    _close_incidents(tx, version, [finding])
    notify = version.job.notify if version else Notify()
    to = {*channels_for(notify, news=notify.when != "never", problem=False), *finding.escalated_to}
    if to:
        post(
            tx, _message("resolved", headline, Changes(resolved=[finding])), version, to=sorted(to)
        )


def drop(tx: Transaction, version: Version | None, seen: Finding) -> None:
    """Nothing looks at it any more. Nobody is told, but no incident is left open."""
    if seen in findings.lock(tx, seen.job, seen.scope):
        findings.delete(tx, seen.id)
        _close_incidents(tx, version, [life.resolved(seen, tx.now(), by=None)])


def _close_incidents(tx: Transaction, version: Version | None, gone: list[Finding]) -> None:
    if gone:
        changes = Changes(resolved=gone)
        message = _message("closed", wording.headline(changes.as_json()), changes)
        _tell_pagers(tx, version, message, gone)


def _tell_pagers(
    tx: Transaction, version: Version | None, message: Message, about: list[Finding]
) -> None:
    """Whatever `when` says. Only the dispatcher knows a channel's type, so any other drops it."""
    to = channels_for(version.job.notify if version else Notify(), news=True, problem=True)
    if to := to | {name for each in about for name in each.escalated_to}:
        post(tx, replace(message, run=None), version, to=sorted(to))


def _reminder(reason: str, found: list[Finding], now: datetime) -> Message:
    age = wording.lasted(min(each.raised_at for each in found), now)
    opening = "Still open" if reason == "reminder" else "Not acknowledged"
    changes = Changes(open=found)
    return _message(
        reason, f"{opening} after {age}: {wording.headline(changes.as_json())}", changes
    )


def _message(reason: str, headline: str, changes: Changes) -> Message:
    one = (changes.open or changes.resolved)[0]
    return Message(
        event="finding",
        reason=reason,
        headline=headline,
        job=one.job,
        scope=one.scope or None,
        run=one.run_id,
        findings=changes.as_json(),
    )
