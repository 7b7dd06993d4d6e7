"""The breakers that people have been told are open, until they are told of the end."""

from dataclasses import dataclass

import sqlalchemy as sa

from matins.db.database import Transaction
from matins.db.expressions import columns_of
from matins.db.tables import outages


@dataclass(frozen=True)
class Outage:
    breaker: str
    subject: str
    channels: list[str]


def lock_all(tx: Transaction) -> dict[str, Outage]:
    tx.serialize("outages")
    return {each.breaker: each for each in tx.rows(Outage, sa.select(*columns_of(outages, Outage)))}


def save(tx: Transaction, outage: Outage) -> None:
    remove(tx, outage)
    tx.execute(sa.insert(outages).values(vars(outage)))


def remove(tx: Transaction, outage: Outage) -> None:
    tx.execute(sa.delete(outages).filter_by(breaker=outage.breaker))
