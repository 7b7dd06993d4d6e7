"""For each channel: which instances of a job are in trouble for one cause, and what it was told."""

from dataclasses import dataclass, field
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert as upsert

from matins.db.database import Transaction
from matins.db.expressions import columns_of
from matins.db.tables import alert_groups


@dataclass
class Group:
    """Its members are instances, or an instance's scopes. Change it under the channel's lock."""

    channel: str
    job: str
    cause: str
    open: list[str] = field(default_factory=list)
    # What has yet to be told: each member, with the id of its own message.
    raised: dict[str, str] = field(default_factory=dict)
    recovered: dict[str, str] = field(default_factory=dict)
    raised_at: datetime | None = None  # The first of those.
    told_at: datetime | None = None
    due_at: datetime | None = None


# It has something to tell, or no member left that could recover.
IS_DUE = """coalesce(due_at <= now(), NOT EXISTS (
    SELECT FROM unnest(open) AS member,
    LATERAL (SELECT FROM jobs WHERE name = split_part(member, ' ', 1)
             AND removed_at IS NULL AND enabled LIMIT 1) AS live))"""
_GROUPS = sa.select(*columns_of(alert_groups, Group))


def get(tx: Transaction, channel: str, job: str, cause: str) -> Group:
    found = tx.row(Group, _GROUPS.filter_by(channel=channel, job=job, cause=cause))
    return found or Group(channel, job, cause)


def having(tx: Transaction, channel: str, job: str, members: list[str]) -> list[Group]:
    has_one = alert_groups.c.open.bool_op("&&")(sa.literal(members, alert_groups.c.open.type))
    return tx.rows(Group, _GROUPS.filter_by(channel=channel, job=job).where(has_one))


def due(tx: Transaction, channel: str) -> list[Group]:
    tx.serialize("channel", channel)
    query = _GROUPS.filter_by(channel=channel).where(sa.text(IS_DUE))
    return tx.rows(Group, query.order_by(alert_groups.c.due_at))


def save(tx: Transaction, group: Group) -> None:
    """One with nothing left to tell, now or later, is dropped."""
    key = {"channel": group.channel, "job": group.job, "cause": group.cause}
    if group.open or group.due_at:
        new = upsert(alert_groups).values(vars(group))
        changes = {name: new.excluded[name] for name in vars(group).keys() - key.keys()}
        tx.execute(new.on_conflict_do_update(index_elements=list(key), set_=changes))
    else:
        tx.execute(sa.delete(alert_groups).filter_by(**key))
