"""Delivers the outbox, at least once. Each channel has its own thread, so none delays another."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import structlog

from matins.app_context import AppContext
from matins.db.database import Transaction
from matins.db.system import outbox
from matins.db.system.outbox import SKILL_CHANNEL, Delivery
from matins.definitions.channels import Channel
from matins.definitions.config import CONFIG_FILE
from matins.errors import describe
from matins.notify import groups, sending
from matins.notify.channels import KINDS
from matins.notify.channels.base import SendError
from matins.notify.holding import let_through, post_digest
from matins.notify.messages import DEFAULT_NEWS, DEFAULT_PROBLEMS, PLACEHOLDERS
from matins.notify.parcels import parcel_for
from matins.outcome import backoff

log = structlog.get_logger()

# Given a skill's name and a message. Raises SendError.
CallSkill = Callable[[str, Delivery], None]

_SKILL_PATIENCE = timedelta(minutes=1)
_GIVE_UP_AFTER = timedelta(days=1)
_UNROUTED_FOR = timedelta(minutes=10)


class OutboxDispatcher:
    def __init__(
        self, app: AppContext, call_skill: CallSkill | None = None, *, has_workspace: bool = True
    ) -> None:
        self._call_skill = call_skill
        self._has_workspace = has_workspace
        self._app = app
        self._threads = ThreadPoolExecutor(64, thread_name_prefix="channel")
        self._busy: dict[str, Future[None]] = {}
        self._stopping = threading.Event()

    def dispatch(self) -> list[Future[None]]:
        """Start on each channel that has something due."""
        db, config = self._app.db, self._app.config()
        due = outbox.due_channels(db)
        if set(due) & set(PLACEHOLDERS):
            news, problems = config.notify.to, config.notify.problems_to or config.notify.to
            for placeholder, channels in ((DEFAULT_NEWS, news), (DEFAULT_PROBLEMS, problems)):
                if channels:
                    outbox.readdress(db, placeholder, channels)
            due = outbox.due_channels(db)
        for name in (name for name in due if not name.startswith(SKILL_CHANNEL)):
            if name not in config.channels:
                if self._has_workspace:
                    self._abandon(name)
            else:
                self._start(name, config.channels[name])
        return list(self._busy.values())

    def write_back(self) -> list[Future[None]]:
        """The same, for the skills that take a workflow's progress."""
        for name in outbox.due_channels(self._app.db):
            if name.startswith(SKILL_CHANNEL) and self._call_skill:
                self._start(name, None)
        return list(self._busy.values())

    def _start(self, name: str, channel: Channel | None) -> None:
        if name not in self._busy or self._busy[name].done():
            with suppress(RuntimeError):  # It has just been stopped.
                self._busy[name] = self._threads.submit(self._drain, name, channel)

    def stop(self) -> None:
        self._stopping.set()
        self._threads.shutdown(wait=False)

    def _abandon(self, name: str) -> None:
        """Another process may have a newer matins.yaml, so it gets its full time to deliver."""
        why, age = f"{CONFIG_FILE} has no channel {name!r}", _GIVE_UP_AFTER
        if name in PLACEHOLDERS:
            why, age = f"neither the job nor {CONFIG_FILE} names a channel", _UNROUTED_FOR
        if count := outbox.abandon(self._app.db, name, age, why):
            log.error("messages not delivered", count=count, error=why)

    def _drain(self, name: str, channel: Channel | None) -> None:
        db = self._app.db
        try:
            if channel:
                with db.transaction() as tx:
                    post_digest(tx, self._app, name, channel)
            while not self._stopping.is_set():
                with db.transaction() as tx:
                    # Once all that is due has been taken in, so that none just misses its group.
                    if (delivery := outbox.next_due(tx, name)) is None:
                        groups.post_groups(tx, self._app, name)
                    if (delivery := delivery or outbox.next_due(tx, name)) is None:
                        return
                    claimed = self._claim(tx, delivery, channel)
                if claimed:
                    self._send(claimed, channel)
        except Exception as error:
            log.warning("delivery interrupted", channel=name, error=describe(error))

    def _claim(self, tx: Transaction, due: Delivery, channel: Channel | None) -> Delivery | None:
        if channel is None:
            return outbox.update(tx, due, tries=due.tries + 1, wait=_SKILL_PATIENCE)
        if (delivery := due if due.counted_at else self._let_through(tx, due, channel)) is None:
            return None
        if wait := _book_send(tx, channel):
            outbox.update(tx, delivery, wait=wait)
            return None
        # It stays pending, and so is sent again if this process dies before the answer is recorded.
        return outbox.update(tx, delivery, tries=delivery.tries + 1, wait=channel.timeout * 2)

    def _let_through(self, tx: Transaction, due: Delivery, channel: Channel) -> Delivery | None:
        if (delivery := groups.take_in(tx, due)) is None:
            return None
        if not KINDS[channel.type].takes(delivery.body):
            outbox.drop(tx, delivery)
            return None
        return let_through(tx, delivery, channel, self._app.config().zone)

    def _send(self, delivery: Delivery, channel: Channel | None) -> None:
        db = self._app.db
        names = {key: delivery.body[key] for key in ("job", "run", "trace_id")}
        note = log.bind(channel=delivery.channel, message=delivery.id, **names)
        parts = sending.parts(channel, parcel_for(self._app, delivery, channel)) if channel else []
        count = len(parts) or 1
        part = min(delivery.parts_sent, count - 1)
        try:
            if channel:
                sending.send(channel, parts[part])
            elif self._call_skill:
                self._call_skill(delivery.channel.removeprefix(SKILL_CHANNEL), delivery)
        except SendError as error:
            expired = db.now() - delivery.created_at > _GIVE_UP_AFTER
            state = "failed" if error.permanent or expired else "pending"
            wait = max(backoff(min(delivery.tries, 20)), error.wait)
            note.warning("message not delivered", error=str(error), will_retry=state == "pending")
            outbox.update(db, delivery, state=state, error=str(error), wait=wait)
        else:
            state = "sent" if part + 1 == count else "pending"
            outbox.update(db, delivery, state=state, parts_sent=part + 1, error=None)
            note.info("message delivered", part=part + 1, parts=count)


def _book_send(tx: Transaction, channel: Channel) -> timedelta:
    return outbox.book_send(tx, sending.endpoint(channel), KINDS[channel.type].rates)
