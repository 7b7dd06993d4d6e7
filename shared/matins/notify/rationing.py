"""A channel's daily cap, and the digest of what went over it."""

from collections import Counter
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from matins.db.database import Transaction
from matins.db.system import outbox
from matins.db.system.outbox import Delivery
from matins.notify.messages import Message

_MOST_LINES = 40
_LINE_CHARS = 200


def ration(tx: Transaction, delivery: Delivery, cap: int | None, zone: ZoneInfo) -> Delivery | None:
    """Count a message against today's cap. None if it is held for the digest instead."""
    now = tx.now()
    today = datetime.combine(now.astimezone(zone).date(), time(), zone)
    text = delivery.text
    if cap is not None:
        count, alike = outbox.counted_since(tx, delivery, today)
        if count >= cap and (alike or not delivery.urgency):
            outbox.update(tx, delivery, state="held", wait=today + timedelta(days=1) - now)
            return None
        if count + 1 == cap:  # Or the silence that follows would read as "nothing changed".
            text += f"\n\nThat makes {cap} today. The rest will come in a digest at midnight."
    return outbox.update(tx, delivery, counted_at=now, text=text)


def post_digest(tx: Transaction, channel: str) -> None:
    if held := outbox.take_held(tx, channel):
        outbox.add(tx, digest([each.body for each in held]).letter(), [channel], counted=True)


def digest(bodies: list[dict[str, str]]) -> Message:
    """Blocks first, then other trouble, then news. Repeats are counted rather than listed."""

    def rank(body: dict[str, str]) -> int:
        return 0 if body["verdict"] == "blocked" else 1 if body["reason"] else 2

    lines = Counter(
        f"{body['job']}, {body['verdict'] or body['event']}: {body['headline'][:_LINE_CHARS]}"
        for body in sorted(bodies, key=rank)
    )
    shown = [f"- {line}" + f" ({n} times)" * (n > 1) for line, n in lines.items()][:_MOST_LINES]
    if rest := sum(list(lines.values())[_MOST_LINES:]):
        shown.append(f"- and {rest} more: see `matins runs`")
    blocks = sum(rank(body) == 0 for body in bodies)
    headline = f"Held back by the daily cap: {len(bodies)} in all, {blocks} blocked."
    return Message(event="digest", headline=headline, details="\n".join(shown))
