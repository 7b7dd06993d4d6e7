"""Sending again the messages that a channel did not take."""

from uuid import UUID

from matins.app_context import AppContext
from matins.db.system import audit, outbox
from matins.errors import NotFound


def resend(app: AppContext, channel: str, message: UUID | None = None, *, by: str) -> int:
    """How many are on their way again. With no `message`, all that failed in the last day."""
    with app.db.transaction() as tx:
        if not (again := outbox.resend(tx, channel, str(message) if message else None)):
            why = "it is on its way, or has arrived" if message else "none failed in the last day"
            raise NotFound(f"nothing was sent again to {channel}: {why}")
        for each in again:
            note = f"to {channel}: {each.body['headline']}"
            audit.add(tx, by, "resend", each.job, run_id=each.run_id, note=note)
    return len(again)
