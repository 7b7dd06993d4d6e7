"""Messages on their way to channels: one row for each message and channel."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import INTERVAL, distinct_on

from matins.db.database import Sql, Transaction
from matins.db.expressions import (
    CLOCK,
    NOW,
    as_json,
    columns_of,
    const,
    param,
)
from matins.db.system import alert_groups
from matins.db.tables import outbox

# What a write-back skill's name follows. No channel's name can have a colon in it.
SKILL_CHANNEL = "skill:"

# `held` waits for a digest, and `digested` goes out in one, or in its group's message.
State = Literal["pending", "sent", "failed", "held", "digested"]
HeldBy = Literal["cap", "mute", "quiet_hours"]


@dataclass(frozen=True)
class Letter:
    message: str
    job: str | None
    run_id: str | None
    body: dict[str, Any]
    text: str
    urgency: str | None


@dataclass(frozen=True)
class Delivery(Letter):
    channel: str
    serial: int
    state: State
    held_by: HeldBy | None
    counted_at: datetime | None
    parts_sent: int
    tries: int
    error: str | None
    created_at: datetime
    finished_at: datetime | None

    @property
    def id(self) -> str:
        """The same on every try, so that a receiver can drop a copy."""
        return str(uuid.uuid5(uuid.UUID(self.message), self.channel))


_COLUMNS = columns_of(outbox, Delivery)
_TOO_LATE_TO_CHANGE = timedelta(seconds=1)


def add(
    sql: Sql,
    letter: Letter,
    channels: Iterable[str],
    *,
    counted: bool = False,
    wait: timedelta = timedelta(),
) -> None:
    """Adding the same message again does nothing. A `counted` one is outside the daily cap."""
    sql.execute(
        """INSERT INTO outbox (message, channel, job, run_id, body, text, urgency, counted_at,
                               due_at)
           SELECT :message, channel, :job, :run_id, :body, :text, :urgency,
                  CASE WHEN :counted THEN timestamptz 'epoch' END, now() + :wait
           FROM unnest(CAST(:channels AS text[])) AS channel ON CONFLICT DO NOTHING""",
        **vars(letter) | {"body": as_json(letter.body)},
        channels=sorted(channels),
        counted=counted,
        wait=wait,
    )


def readdress(sql: Sql, placeholder: str, channels: list[str]) -> None:
    """Send what waits under a placeholder to real channels, keeping its place in the order."""
    sql.execute(
        """WITH moved AS (
               DELETE FROM outbox WHERE channel = :placeholder AND state = 'pending' RETURNING *)
           INSERT INTO outbox (message, channel, serial, job, run_id, body, text, urgency,
                               created_at, due_at)
           SELECT message, name, serial, job, run_id, body, text, urgency, created_at, due_at
           FROM moved, unnest(CAST(:channels AS text[])) AS name ON CONFLICT DO NOTHING""",
        placeholder=placeholder,
        channels=channels,
    )


def stop_waiting(tx: Transaction, run_id: str) -> list[Delivery]:
    """Let the run's messages that were added with a `wait` go. Nobody has begun on these."""
    waiting = outbox.c.due_at > CLOCK + _TOO_LATE_TO_CHANGE
    return tx.rows(
        Delivery,
        sa.update(outbox)
        .filter_by(run_id=run_id, state="pending", tries=0, counted_at=None)
        .where(waiting)
        .values(due_at=NOW)
        .returning(*_COLUMNS),
    )


def reword(tx: Transaction, message: str, letter: Letter) -> None:
    new = {"body": letter.body, "text": letter.text, "urgency": letter.urgency}
    tx.execute(sa.update(outbox).filter_by(message=message).values(new))


def get(sql: Sql, message: str, channel: str) -> Delivery | None:
    return sql.row(Delivery, sa.select(*_COLUMNS).filter_by(message=message, channel=channel))


def bodies(sql: Sql, channel: str, messages: list[str]) -> list[dict[str, Any]]:
    """In the order given."""
    return sql.values(
        """SELECT body FROM unnest(CAST(:messages AS uuid[])) WITH ORDINALITY AS _ (message, place)
           JOIN outbox USING (message) WHERE channel = :channel ORDER BY place""",
        channel=channel,
        messages=messages,
    )


def drop(sql: Sql, delivery: Delivery) -> None:
    sql.execute(sa.delete(outbox).filter_by(message=delivery.message, channel=delivery.channel))


def due_channels(sql: Sql) -> list[str]:
    return sql.values(
        f"""SELECT channel FROM outbox WHERE state IN ('pending', 'held') AND due_at <= now()
            UNION SELECT channel FROM alert_groups WHERE {alert_groups.IS_DUE}"""
    )


def _next_due() -> sa.Executable:
    """No anti-join and no `ALL`: Postgres may run either again for each message that waits."""
    c = outbox.c
    of_channel = c.channel == param("channel")
    line = (c.job, sa.case((sa.func.starts_with(c.channel, const(SKILL_CHANNEL)), c.run_id)))
    pending = sa.select(c.message, c.job, c.serial, c.due_at).where(
        of_channel, c.state == const("pending")
    )
    firsts = pending.ext(distinct_on(*line)).order_by(*line, c.serial).cte("firsts")
    of_no_job = sa.select(sa.func.min(firsts.c.serial)).where(firsts.c.job.is_(None))
    barrier = sa.func.coalesce(of_no_job.correlate(None).scalar_subquery(), firsts.c.serial)
    oldest = sa.select(firsts.c.message).order_by(firsts.c.serial).limit(const(1))
    oldest = oldest.where(firsts.c.due_at <= NOW, firsts.c.serial <= barrier)
    return sa.select(*_COLUMNS).where(of_channel, c.message == oldest.scalar_subquery())


_NEXT_DUE = _next_due()


def next_due(tx: Transaction, channel: str) -> Delivery | None:
    """A job's messages go in order, so that a recovery never overtakes its alert, even
    one in a digest.

    Progress is only in order within its run, so that one run cannot hold up the others.
    """
    tx.serialize("channel", channel)
    return tx.row(Delivery, _NEXT_DUE, channel=channel)


def counted_since(tx: Transaction, delivery: Delivery, since: datetime) -> tuple[int, bool]:
    """How many the channel has let through, and whether one had this job and urgency."""
    return tx.one(
        lambda count, alike: (count, bool(alike)),
        """SELECT count(*), bool_or(job = :job AND urgency = :urgency) AS alike
           FROM outbox WHERE channel = :channel AND counted_at >= :since
           AND state <> 'failed'""",
        channel=delivery.channel,
        job=delivery.job,
        urgency=delivery.urgency,
        since=since,
    )


def update(
    sql: Sql, delivery: Delivery, *, wait: timedelta = timedelta(), **changes: Any
) -> Delivery | None:
    """Change a pending row, unless another try has begun since `delivery` was read."""
    ended = changes.get("state") in ("sent", "failed")
    return sql.row(
        Delivery,
        sa.update(outbox)
        .filter_by(message=delivery.message, channel=delivery.channel)
        .filter_by(tries=delivery.tries, state="pending")
        .values(**changes, finished_at=NOW if ended else None)
        .values(due_at=NOW + sa.literal(wait, INTERVAL))
        .returning(*_COLUMNS),
    )


def abandon(sql: Sql, channel: str, age: timedelta, error: str) -> int:
    return len(
        sql.values(
            """UPDATE outbox SET state = 'failed', error = :error, finished_at = now()
               WHERE channel = :channel AND state IN ('pending', 'held')
               AND due_at < now() - :age RETURNING 1""",
            channel=channel,
            age=age,
            error=error,
        )
    )


def book_send(tx: Transaction, endpoint: str, rates: Iterable[tuple[int, timedelta]]) -> timedelta:
    """Book a send within every rate, for the whole fleet. Otherwise, how long to wait."""
    tx.serialize("endpoint", endpoint)
    waits = [
        tx.value(
            """SELECT at + :window - clock_timestamp() FROM sends WHERE endpoint = :endpoint
               ORDER BY at DESC OFFSET :most - 1 LIMIT 1""",
            endpoint=endpoint,
            most=most,
            window=window,
        )
        for most, window in rates
    ]
    wait: timedelta = max([timedelta(), *filter(None, waits)])
    if waits and not wait:
        tx.execute("INSERT INTO sends VALUES (:endpoint, clock_timestamp())", endpoint=endpoint)
    return wait


def of_run(sql: Sql, run_id: str) -> list[Delivery]:
    query = sa.select(*_COLUMNS).where(outbox.c.run_id == run_id)
    return sql.rows(Delivery, query.order_by(outbox.c.serial, outbox.c.channel))


def last_serial(sql: Sql) -> int:
    return int(sql.value("SELECT max(serial) FROM outbox") or 0)


def added_since(sql: Sql, serial: int) -> list[Delivery]:
    query = sa.select(*_COLUMNS).where(outbox.c.serial > serial)
    return sql.rows(Delivery, query.order_by(outbox.c.serial))


@dataclass(frozen=True)
class Failing:
    channel: str
    messages: int
    given_up: int
    error: str  # The last.
    since: datetime


def in_trouble(sql: Sql) -> list[Failing]:
    """The channels with messages that failed in the last day, or that are failing now."""
    return sql.rows(
        Failing,
        """SELECT channel, count(*) AS messages, min(created_at) AS since,
                  count(*) FILTER (WHERE state = 'failed') AS given_up,
                  (array_agg(error ORDER BY serial DESC))[1] AS error
           FROM outbox WHERE error IS NOT NULL
           AND (state = 'pending' OR state = 'failed' AND finished_at > now() - interval '1 day')
           GROUP BY channel ORDER BY channel""",
    )


def given_up(sql: Sql, limit: int) -> list[Delivery]:
    """Newest first."""
    failed = sa.select(*_COLUMNS).where(outbox.c.state == const("failed"))
    return sql.rows(Delivery, failed.order_by(outbox.c.finished_at.desc()).limit(limit))


def resend(sql: Sql, channel: str, message: str | None) -> list[Delivery]:
    """One that was given up on, or else all of the last day's. Its parts that arrived stand.

    It counts as new, for how long it is tried and for how long its links last.
    """
    c = outbox.c
    which = c.message == message if message else c.finished_at > NOW - timedelta(days=1)
    again = sa.update(outbox).filter_by(channel=channel, state="failed").where(which)
    again = again.values(state="pending", error=None, finished_at=None, due_at=NOW, created_at=NOW)
    return sql.rows(Delivery, again.returning(*_COLUMNS))
