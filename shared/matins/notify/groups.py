"""One message for many instances that have one trouble, and one when they have all recovered.

Their own messages are taken in as they reach a channel. The group's message then goes out like any
other of its job, so order, mutes, quiet hours and the daily cap apply to it.
"""

from dataclasses import replace
from datetime import datetime, timedelta

from matins.app_context import AppContext
from matins.db.database import Transaction
from matins.db.registry import mutes
from matins.db.registry.selection import Selector, select
from matins.db.system import alert_groups, held, outbox
from matins.db.system.alert_groups import Group
from matins.db.system.outbox import Delivery
from matins.notify.causes import is_trouble, topic_of
from matins.notify.group_wording import deserted, facts_of, summary
from matins.notify.messages import Message, letter_for

# The first message waits until no instance has joined for a while, but not for long.
_LULL, _LONGEST_WAIT = timedelta(seconds=15), timedelta(minutes=2)
_BETWEEN_MESSAGES = timedelta(hours=1)
# In place of a cause: those whose trouble had a message of its own. So must their recovery.
_ALONE = "alone"


def take_in(tx: Transaction, delivery: Delivery) -> Delivery | None:
    """The message to send now, or None if its group will tell of it."""
    body = delivery.body
    if not body.get("instance_of") or body["instances"]:
        return delivery
    if body["recovered"]:
        return _take_recovery(tx, delivery)
    has_group = body["cause"] and not mutes.until(tx, body["job"])
    if not (has_group or is_trouble(body)):
        return delivery
    cause = body["cause"] if has_group else f"{topic_of(body)}/{_ALONE}"
    group = alert_groups.get(tx, delivery.channel, body["instance_of"], cause)
    # A failure is the whole instance's, and a block is its scope's.
    member = _members(delivery)[-1 if body["event"] == "verdict" else 0]
    if not has_group:
        alert_groups.save(tx, replace(group, open=sorted({*group.open, member})))
        return delivery
    _join(group, member, delivery.message, tx.now())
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
    told_alone = any(group.cause.endswith(_ALONE) for group in groups)
    for group in groups:
        ended = dict.fromkeys((m for m in members if m in group.open), delivery.message)
        group.open = [member for member in group.open if member not in ended]
        if group.cause.endswith(_ALONE):
            alert_groups.save(tx, group)
            continue
        if len(groups) == 1 and not (group.open or group.raised or group.recovered):
            # It is the last, and its own message can say so, in its place among the group's.
            alert_groups.save(tx, replace(group, due_at=None))
            facts = {"cause": group.cause, "instances": facts_of(replace(group, recovered=ended))}
            outbox.update(tx, delivery, body=body | facts, job=group.job)
            return None
        group.recovered |= ended
        group.due_at = (group.due_at or now + _BETWEEN_MESSAGES) if group.open else now
        alert_groups.save(tx, group)
    if groups and body["cause"] and not told_alone:  # It has no other news.
        held.mark_digested(tx, delivery.channel, [delivery.message])
        return None
    return delivery


def post_groups(tx: Transaction, app: AppContext, channel: str) -> None:
    for group in alert_groups.due(tx, channel):
        live = {job.name for job in select(tx, Selector(group.job)) if job.can_run and job.enabled}
        group.open = [member for member in group.open if member.partition(" ")[0] in live]
        ids = [*group.raised.values(), *group.recovered.values()]
        if taken := [Message(**body) for body in outbox.bodies(tx, channel, ids)]:
            message, version = summary(group, taken), app.versions.readable(tx, str(taken[0].job))
            own = message.job == taken[0].job  # Only then does the job's template fit it.
            letter = letter_for(message, version, problem=True, templated=own)
            outbox.add(tx, replace(letter, job=group.job), [channel])
        elif group.told_at and not group.open and not group.cause.startswith("notice"):
            outbox.add(tx, deserted(group).letter(), [channel])
        told = replace(group, raised={}, recovered={}, raised_at=None, due_at=None)
        alert_groups.save(tx, replace(told, told_at=tx.now()))
