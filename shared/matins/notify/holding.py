"""Holds a message for a digest: while it is muted, in quiet hours, or past the daily cap."""

from collections.abc import Mapping
from datetime import datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from matins.app_context import AppContext
from matins.db.database import Transaction
from matins.db.registry import mutes
from matins.db.system import held, outbox
from matins.db.system.outbox import Delivery
from matins.definitions.channels import Channel
from matins.findings import SEVERITIES
from matins.notify.channels import KINDS
from matins.notify.digests import digest, has_other_news
from matins.notify.findings import wording

_JUST_NOW = timedelta(minutes=2)


def let_through(
    tx: Transaction, delivery: Delivery, channel: Channel, zone: ZoneInfo
) -> Delivery | None:
    """Count a message against today's cap. None if it is held, or not needed."""
    if _hold_for_silence(tx, delivery, channel, zone):
        return None
    reminds = (delivery.body["event"], delivery.body["reason"]) == ("finding", "reminder")
    if reminds and _was_just_digested(tx, delivery):
        outbox.drop(tx, delivery)
        return None
    now, cap, text = tx.now(), channel.per_day, delivery.text
    if cap is not None:
        today = datetime.combine(now.astimezone(zone).date(), time(), zone)
        count, alike = outbox.counted_since(tx, delivery, today)
        if count >= cap and (alike or not delivery.urgency) and _disturbs(delivery, channel):
            held.hold(tx, delivery, "cap", today + timedelta(days=1))
            return None
        if count + 1 == cap:  # Or the silence that follows would read as "nothing changed".
            text += f"\n\nThat makes {cap} today. The rest will come in a digest at midnight."
    return outbox.update(tx, delivery, counted_at=now, text=text)


def post_digest(tx: Transaction, app: AppContext, name: str, channel: Channel) -> None:
    """Of all that no longer has a reason to be held."""
    due, zone = held.due(tx, name), app.config().zone
    for job in sorted({each.job for each in due if each.job}):  # In one order, for no deadlock.
        mutes.lock(tx, job)
    if free := [each for each in due if not _hold_for_silence(tx, each, channel, zone)]:
        held.mark_digested(tx, name, [each.message for each in free])
        if message := digest(tx, app.versions, free):
            outbox.add(tx, message.letter(), [name], counted=True)


def _hold_for_silence(tx: Transaction, it: Delivery, channel: Channel, zone: ZoneInfo) -> bool:
    if it.body["event"] in ("approval", "unknown_write") or not _disturbs(it, channel):
        return False
    if it.job:
        mutes.lock(tx, it.job)
        about = [each["id"] for each in wording.about(it.body)]
        if until := mutes.until(tx, it.job, [] if has_other_news(it.body) else about):
            held.hold(tx, it, "mute", until)
            return True
    quiet = channel.quiet_hours
    if quiet and not _traits(it.body) & {*quiet.exempt} and (until := quiet.until(tx.now(), zone)):
        held.hold(tx, it, "quiet_hours", until)
        return True
    return False


def _disturbs(delivery: Delivery, channel: Channel) -> bool:
    return KINDS[channel.type].disturbs(delivery.body)


def _was_just_digested(tx: Transaction, reminder: Delivery) -> bool:
    """Quiet hours and reminders both tend to fall on the hour."""
    digests = held.recent_digests(tx, reminder.channel, _JUST_NOW)
    told = {each["id"] for body in digests for each in body.get("findings", {}).get("open", ())}
    return all(each["id"] in told for each in wording.about(reminder.body))


def _traits(body: Mapping[str, Any]) -> set[str]:
    """The words in `except` that let it through. A severity stands for the higher ones too."""
    ranks = [SEVERITIES.index(each["severity"]) for each in wording.about(body)]
    return {body["event"], body["verdict"], *SEVERITIES[: max(ranks, default=-1) + 1]}
