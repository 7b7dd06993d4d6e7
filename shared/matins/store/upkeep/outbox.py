"""Messages on their way to channels: one row for each message and channel."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any, Literal

from matins.store.database import Sql, Transaction, as_json

# What a write-back skill's name follows. No channel's name can have a colon in it.
SKILL_CHANNEL = "skill:"

# `held` is over its channel's daily cap, and `digested` has since gone out in a digest.
State = Literal["pending", "sent", "failed", "held", "digested"]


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
    state: State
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


_COLUMNS = ", ".join(field.name for field in fields(Delivery))
_THIS = "message = %(message)s AND channel = %(channel)s"


def add(sql: Sql, letter: Letter, channels: Iterable[str], *, counted: bool = False) -> None:
    """Adding the same message again does nothing. A `counted` one is outside the daily cap."""
    sql.execute(
        """INSERT INTO outbox (message, channel, job, run_id, body, text, urgency, counted_at)
           SELECT %(message)s, channel, %(job)s, %(run_id)s, %(body)s, %(text)s, %(urgency)s,
                  CASE WHEN %(counted)s THEN timestamptz 'epoch' END
           FROM unnest(%(channels)s::text[]) AS channel ON CONFLICT DO NOTHING""",
        **vars(letter) | {"body": as_json(letter.body)},
        channels=sorted(channels),
        counted=counted,
    )


def readdress(sql: Sql, placeholder: str, channels: list[str]) -> None:
    """Send what waits under a placeholder to real channels, keeping its place in the order."""
    sql.execute(
        """WITH moved AS (
               DELETE FROM outbox WHERE channel = %(placeholder)s AND state = 'pending' RETURNING *)
           INSERT INTO outbox (message, channel, serial, job, run_id, body, text, urgency,
                               created_at)
           SELECT message, name, serial, job, run_id, body, text, urgency, created_at
           FROM moved, unnest(%(channels)s::text[]) AS name ON CONFLICT DO NOTHING""",
        placeholder=placeholder,
        channels=channels,
    )


def due_channels(sql: Sql) -> list[str]:
    return sql.values(
        "SELECT DISTINCT channel FROM outbox WHERE state IN ('pending', 'held') AND due_at <= now()"
    )


def next_due(tx: Transaction, channel: str) -> Delivery | None:
    """A job's messages go in order, so that a recovery never overtakes its alert.

    Progress is only in order within its run, so that one run cannot hold up the others.
    """
    tx.serialize("channel", channel)
    return tx.row(
        Delivery,
        f"""SELECT {_COLUMNS} FROM outbox o
            WHERE channel = %(channel)s AND state = 'pending' AND due_at <= now()
            AND NOT EXISTS (
                SELECT FROM outbox earlier WHERE earlier.state = 'pending'
                AND (earlier.channel, earlier.job) = (o.channel, o.job)
                AND (earlier.run_id = o.run_id OR NOT starts_with(o.channel, %(skills)s))
                AND earlier.serial < o.serial)
            ORDER BY serial LIMIT 1""",
        channel=channel,
        skills=SKILL_CHANNEL,
    )


def counted_since(tx: Transaction, delivery: Delivery, since: datetime) -> tuple[int, bool]:
    """How many the channel has let through, and whether one had this job and urgency."""
    (found,) = tx.rows(
        lambda count, alike: (count, bool(alike)),
        """SELECT count(*), bool_or(job = %(job)s AND urgency = %(urgency)s) AS alike
           FROM outbox WHERE channel = %(channel)s AND counted_at >= %(since)s
           AND state <> 'failed'""",
        channel=delivery.channel,
        job=delivery.job,
        urgency=delivery.urgency,
        since=since,
    )
    return found


def update(
    sql: Sql, delivery: Delivery, *, wait: timedelta = timedelta(), **changes: Any
) -> Delivery | None:
    """Change a pending row, unless another try has begun since `delivery` was read."""
    assignments = "".join(f", {column} = %(new_{column})s" for column in changes)
    ended = changes.get("state") in ("sent", "failed")
    return sql.row(
        Delivery,
        f"""UPDATE outbox SET due_at = now() + %(wait)s,
                finished_at = CASE WHEN %(ended)s THEN now() END {assignments}
            WHERE {_THIS} AND tries = %(tries)s AND state = 'pending' RETURNING {_COLUMNS}""",
        message=delivery.message,
        channel=delivery.channel,
        tries=delivery.tries,
        wait=wait,
        ended=ended,
        **{f"new_{column}": value for column, value in changes.items()},
    )


def take_held(tx: Transaction, channel: str) -> list[Delivery]:
    """The messages whose day is over, oldest first, marked as digested."""
    tx.serialize("channel", channel)
    return tx.rows(
        Delivery,
        f"""WITH taken AS (
                UPDATE outbox SET state = 'digested', finished_at = now()
                WHERE channel = %(channel)s AND state = 'held' AND due_at <= now() RETURNING *)
            SELECT {_COLUMNS} FROM taken ORDER BY serial""",
        channel=channel,
    )


def abandon(sql: Sql, channel: str, age: timedelta, error: str) -> int:
    return len(
        sql.values(
            """UPDATE outbox SET state = 'failed', error = %(error)s, finished_at = now()
               WHERE channel = %(channel)s AND state IN ('pending', 'held')
               AND due_at < now() - %(age)s RETURNING 1""",
            channel=channel,
            age=age,
            error=error,
        )
    )


def take_slot(tx: Transaction, endpoint: str, rates: Iterable[tuple[int, timedelta]]) -> timedelta:
    """Book a send within every rate, for the whole fleet. Otherwise, how long to wait."""
    tx.serialize("endpoint", endpoint)
    waits = [
        tx.value(
            """SELECT at + %(window)s - clock_timestamp() FROM sends WHERE endpoint = %(endpoint)s
               ORDER BY at DESC OFFSET %(most)s - 1 LIMIT 1""",
            endpoint=endpoint,
            most=most,
            window=window,
        )
        for most, window in rates
    ]
    wait: timedelta = max([timedelta(), *filter(None, waits)])
    if waits and not wait:
        tx.execute("INSERT INTO sends VALUES (%(endpoint)s, clock_timestamp())", endpoint=endpoint)
    return wait


def of_run(sql: Sql, run_id: str) -> list[Delivery]:
    return sql.rows(
        Delivery,
        f"SELECT {_COLUMNS} FROM outbox WHERE run_id = %(id)s ORDER BY serial, channel",
        id=run_id,
    )


def in_trouble(sql: Sql) -> list[tuple[str, int, str]]:
    """For each channel with messages failed in the last day, or failing now: how many, and why."""
    return sql.rows(
        lambda channel, count, error: (channel, count, error),
        """SELECT channel, count(*), (array_agg(error ORDER BY serial DESC))[1] AS error FROM outbox
           WHERE error IS NOT NULL
           AND (state = 'pending' OR state = 'failed' AND finished_at > now() - interval '1 day')
           GROUP BY channel ORDER BY channel""",
    )
