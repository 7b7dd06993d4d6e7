"""The messages in the outbox that wait for a digest."""

from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from matins.db.database import Sql, Transaction
from matins.db.expressions import NOW, columns_of, const
from matins.db.system.outbox import Delivery, HeldBy
from matins.db.tables import outbox

_COLUMNS = columns_of(outbox, Delivery)


def due(tx: Transaction, channel: str) -> list[Delivery]:
    """Oldest first. Each must then be held again, or marked as digested."""
    tx.serialize("channel", channel)
    query = sa.select(*_COLUMNS).filter_by(channel=channel)
    query = query.where(outbox.c.state == const("held"), outbox.c.due_at <= NOW)
    return tx.rows(Delivery, query.order_by(outbox.c.serial))


def hold(tx: Transaction, delivery: Delivery, by: HeldBy, until: datetime) -> None:
    this = sa.update(outbox).filter_by(message=delivery.message, channel=delivery.channel)
    tx.execute(this.values(state="held", held_by=by, due_at=until))


def mark_digested(tx: Transaction, channel: str, messages: list[str]) -> None:
    tx.execute(
        """UPDATE outbox SET state = 'digested', finished_at = now()
           WHERE channel = :channel AND message = ANY(CAST(:messages AS uuid[]))""",
        channel=channel,
        messages=messages,
    )


def recent_digests(sql: Sql, channel: str, within: timedelta) -> list[dict[str, Any]]:
    """Their bodies. Only a digest is added as `counted`."""
    return sql.values(
        """SELECT body FROM outbox WHERE channel = :channel AND counted_at = 'epoch'
           AND created_at > now() - :within AND state <> 'failed'""",
        channel=channel,
        within=within,
    )


def passed_since(sql: Sql, first: Delivery) -> list[Delivery]:
    """The later messages that its channel has let through."""
    later = sa.select(*_COLUMNS).filter_by(channel=first.channel)
    later = later.where(outbox.c.counted_at >= first.created_at, outbox.c.serial > first.serial)
    return sql.rows(Delivery, later.where(outbox.c.state.in_(["pending", "sent"])))
