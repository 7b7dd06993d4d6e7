"""Runs that wait for a breaker do not fail. One message tells of them all, and one of the end."""

from dataclasses import replace
from datetime import timedelta

from matins.app_context import AppContext
from matins.db.database import Transaction
from matins.db.registry import mutes
from matins.db.system import outages, outbox
from matins.db.system.outages import Outage
from matins.errors import some_of
from matins.notify.causes import BREAKER
from matins.notify.messages import Message, channels_for, letter_for
from matins.runs.breakers import Breaker, breakers

# With the default `recovery`, a probe has failed by then.
_WORTH_TELLING_AFTER = timedelta(seconds=90)
_MOST_NAMED = 20


def watch_breakers(app: AppContext) -> None:
    with app.db.transaction() as tx:
        told = outages.lock_all(tx)
        if (found := breakers(app)) is None:
            return
        for breaker in (each for each in found if each.state != "closed"):
            known = told.pop(breaker.name, None)
            if breaker.since and tx.now() - breaker.since >= _WORTH_TELLING_AFTER:
                _tell(tx, app, breaker, known.channels if known else [])
        for over in told.values():
            headline = f"Calls to {over.subject} work again, and the runs that waited go on."
            _post(tx, over, Message(event="message", headline=headline, recovered=True))
            outages.remove(tx, over)


def _tell(tx: Transaction, app: AppContext, breaker: Breaker, told: list[str]) -> None:
    """Each channel once, as soon as one of its jobs waits."""
    channels = set()
    for job in breaker.waiting.keys() - mutes.among(tx, [*breaker.waiting]):
        if version := app.versions.readable(tx, job):
            channels |= channels_for(version.job.notify, news=False, problem=True)
    if new := sorted(channels - {*told}):
        details = f"Jobs: {some_of([*breaker.waiting], _MOST_NAMED)}.\n\n{breaker.fix}"
        message = Message(event="message", headline=str(breaker), details=details)
        _post(tx, Outage(breaker.name, breaker.subject, new), message)
        outages.save(tx, Outage(breaker.name, breaker.subject, [*told, *new]))


def _post(tx: Transaction, outage: Outage, message: Message) -> None:
    message = replace(message, reason=BREAKER, cause=f"{BREAKER}/{outage.breaker}")
    outbox.add(tx, letter_for(message, None, problem=True), outage.channels)
