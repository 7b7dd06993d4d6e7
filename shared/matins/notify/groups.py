"""One message for many instances that have one trouble, and one when they have all recovered.

Their own messages are taken in as they reach a channel. The group's message then goes out like any
other, so mutes, quiet hours and the daily cap apply to it.
"""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta

from matins.app_context import AppContext
from matins.db.database import Transaction
from matins.db.registry import jobs, mutes
from matins.db.system import alert_groups, held, outbox
from matins.db.system.alert_groups import Group
from matins.db.system.outbox import Delivery
from matins.notify.causes import topic_of
from matins.notify.findings.wording import NO_FINDINGS
from matins.notify.messages import Message, letter_for

# The first message waits until no instance has joined for a while, but not for long.
_LULL, _LONGEST_WAIT = timedelta(seconds=15), timedelta(minutes=2)
_BETWEEN_MESSAGES = timedelta(hours=1)
_MOST_NAMED = 20


def take_in(tx: Transaction, delivery: Delivery) -> Delivery | None:
    """The message to send now, or None if its group will tell of it."""
    body = delivery.body
    if not body.get("instance_of") or body["instances"]:
        return delivery
    if body["recovered"]:
        return _take_recovery(tx, delivery)
    if not body["cause"] or mutes.until(tx, body["job"]):
        return delivery
    group, now = (
        alert_groups.get(tx, delivery.channel, body["instance_of"], body["cause"]),
        tx.now(),
    )
    # A failure is the whole instance's, and a block is its scope's.
    member = _members(delivery)[-1 if body["event"] == "verdict" else 0]
    _join(group, member, delivery.message, now)
    alert_groups.save(tx, group)
    held.mark_digested(tx, delivery.channel, [delivery.message])
    return None


def _members(delivery: Delivery) -> list[str]:
    job, scope = delivery.body["job"], delivery.body["scope"]
    return [job, f"{job} · {scope}"] if scope else [job]


def _join(group: Group, member: str, message: str, now: datetime) -> None:
    quiet_until = group.told_at + _BETWEEN_MESSAGES if group.told_at else now
    if group.cause.startswith("notice") and quiet_until < now and not group.raised:
        group.open = []  # A notice has no recovery to end it.
    group.open = sorted({*group.open, member})
    group.raised.setdefault(member, message)
    group.recovered.pop(member, None)
    group.raised_at = group.raised_at or now
    group.due_at = max(quiet_until, min(now + _LULL, group.raised_at + _LONGEST_WAIT))


def _take_recovery(tx: Transaction, delivery: Delivery) -> Delivery | None:
    body, members, now = delivery.body, _members(delivery), tx.now()
    groups = alert_groups.having(tx, delivery.channel, body["instance_of"], members)
    groups = [group for group in groups if group.cause.startswith(f"{topic_of(body)}/")]
    for group in groups:
        ended = [member for member in members if member in group.open]
        group.open = [member for member in group.open if member not in ended]
        if len(groups) == 1 and not (group.open or group.raised or group.recovered):
            # It is the last, and its own message can say so.
            alert_groups.save(tx, replace(group, due_at=None))
            facts = {
                "cause": group.cause,
                "instances": _facts(replace(group, recovered=dict.fromkeys(ended, ""))),
            }
            return outbox.update(tx, delivery, body=body | facts)
        group.recovered |= dict.fromkeys(ended, delivery.message)
        group.due_at = (group.due_at or now + _BETWEEN_MESSAGES) if group.open else now
        alert_groups.save(tx, group)
    if groups and body["cause"]:  # It has no other news.
        held.mark_digested(tx, delivery.channel, [delivery.message])
        return None
    return delivery


def post_groups(tx: Transaction, app: AppContext, channel: str) -> None:
    for group in alert_groups.due(tx, channel):
        live = set(jobs.instances(tx, group.job))
        group.open = [member for member in group.open if member.partition(" ")[0] in live]
        ids = (*group.raised.values(), *group.recovered.values())
        if first := next(filter(None, (outbox.get(tx, id, channel) for id in ids)), None):
            message = _message(group, Message(**first.body))
            own = message.job == first.job  # Only then does the job's template fit it.
            letter = letter_for(
                message, app.versions.readable(tx, str(first.job)), problem=True, templated=own
            )
            outbox.add(tx, letter, [channel])
        told = replace(group, raised={}, recovered={}, raised_at=None, due_at=None)
        alert_groups.save(tx, replace(told, told_at=tx.now()))


def _facts(group: Group) -> dict[str, object]:
    return {"raised": [*group.raised], "recovered": [*group.recovered], "open": len(group.open)}


def _message(group: Group, first: Message) -> Message:
    message = replace(first, cause=group.cause, instances=_facts(group))
    if [*group.raised] == group.open and len(group.open) == 1 and not group.recovered:
        return message
    message = replace(message, job=group.job, scope=None, key=None, findings=NO_FINDINGS)
    message = replace(message, writes=(), files=())
    parts = []
    if group.raised:
        what = {"failed": "failed", "overdue": "fell behind", "message": "had this notice"}
        verb = what.get(first.event) or (
            "got blocked" if first.verdict == "blocked" else "fell short"
        )
        headline = f"{_counted(group.raised)} of {group.job} {verb}: {first.headline}"
        parts.append(
            f"Instances: {_named(group, group.raised)}. The text above is that of {first.job}."
        )
        # Such as `matins resume JOB`, which then takes them all.
        parts.append((first.details or "").replace(f" {first.job}`", f" {group.job}`"))
    else:
        rest = f", and {len(group.open):,} not yet." if group.open else ". None is left in trouble."
        headline = f"{_counted(group.recovered)} of {group.job} recovered{rest}"
        message = replace(message, run=None, trace_id=None, verdict=None, reason=None)
    if group.recovered:
        parts.append(f"Recovered: {_named(group, group.recovered)}.")
    if group.open and set(group.open) != set(group.raised):
        parts.append(
            f"In this trouble now, {len(group.open):,} in all: {_named(group, group.open)}."
        )
    if group.open and group.raised:
        parts.append("Any more with the same cause will be reported together, within an hour.")
    return replace(message, headline=headline, details="\n\n".join(filter(None, parts)))


def _counted(members: Collection[str]) -> str:
    return "1 instance" if len(members) == 1 else f"{len(members):,} instances"


def _named(group: Group, members: Collection[str]) -> str:
    names = [member.removeprefix(f"{group.job}.") for member in sorted(members)]
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
