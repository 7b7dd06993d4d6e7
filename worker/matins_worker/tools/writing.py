"""Makes a write: intent first, then the call, then the result. It is never repeated blindly.

An unknown outcome always sends the run back to the queue, or to a person. So whoever finds a
pending write whose sender has let go can settle it, and a crash needs no path of its own.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, NoReturn, TypeVar

import structlog

from matins.db.database import Transaction
from matins.db.execution import writes
from matins.db.execution.steps import NewStep
from matins.db.execution.writes import NewWrite, Write
from matins.definitions.catalogue import SkillSpec
from matins.outcome import Outcome, backoff
from matins_worker.claim import Stop
from matins_worker.skills.host import Host
from matins_worker.skills.protocol import Reply
from matins_worker.tools.calling import SkillCaller
from matins_worker.tools.guards import check_write, reserve_write

log = structlog.get_logger()
T = TypeVar("T")

_MOST_TRIES = 3
_WAIT_FOR_SENDER = timedelta(seconds=1)
# What a skill's reply says of its write.
_STATES: dict[str, writes.State] = {
    "ok": "done",
    "unchanged": "unchanged",
    "refused": "refused",
    "failed": "failed",
    "error": "pending",
}


class Writer:
    """Calls one write skill, on a host that has it loaded."""

    def __init__(self, caller: SkillCaller, host: Host, skill: SkillSpec) -> None:
        self._caller = caller
        self._claim, self._journal, self._run = caller.claim, caller.journal, caller.claim.run
        self._host = host
        self._skill = skill

    def write(self, position: str, arguments: dict[str, Any]) -> NewStep:
        checked = check_write(
            self._claim, self._journal, self._host, position, self._skill, arguments
        )
        step = checked.step

        # What an earlier claim began comes before any reason to refuse the call now.
        if earlier := self._journal.intents.get(position):
            earlier = self._settled(earlier)
            if earlier.state != "void":
                return _own(step, earlier)
        if checked.crashed:
            self._caller.note_health(self._skill, failed=True, cause="Its host was lost.")
        if instead := checked.instead or self._as_made_before_fresh_start(step):
            return instead

        ttl = timedelta(seconds=self._skill.key_ttl)
        new = NewWrite(
            position, self._skill.name, arguments, self._skill.policy, step.key or None, ttl
        )
        return self._make(new, step)

    def _make(self, new: NewWrite, step: NewStep) -> NewStep:
        own_id = writes.call_id(self._run.id, new.position)

        def intend(tx: Transaction, timeout: timedelta) -> Write:
            write = writes.intend(tx, self._run, new, timeout)
            if write.state == "pending" and write.sent_by(self._run):
                # Only now is it known to be no duplicate. Stopping rolls the intent back.
                reserve_write(tx, self._claim, new.skill)
            return write

        while True:
            write, since, timeout = self._with_deadline(intend)
            if write.state == "pending" and write.sent_by(self._run):
                return _own(step, self._send(write, since, timeout))
            write = self._settled(write)
            if write.id == own_id and write.state != "void":
                return _own(step, write)
            if write.state in ("done", "unchanged"):
                return replace(step, status="duplicate", result=write.result)
            # The write that held the key turned out not to have happened, so the key is free.

    def _send(self, write: Write, since: float, timeout: float) -> Write:
        reply = self._call(write, since, timeout)
        if (state := _STATES[reply.status]) == "pending":
            return self._record(write, state, reply)
        # Nobody else can settle it while the claim holds, so this can wait for the next commit.
        self._journal.settle(write, state, reply.value, reply.message or None)
        return replace(write, state=state, result=reply.value, error=reply.message or None)

    def _settled(self, write: Write) -> Write:
        """The write with a known outcome. Stops the run where that takes time, or a person."""
        if write.state != "pending":
            return write
        waiting = Outcome.later(f"Waiting for another run's {write.skill}.", _WAIT_FOR_SENDER)
        if write.in_flight:
            raise Stop(waiting)
        self._park_if_hopeless(write)
        if write.policy == "reconcile" and write.until_deadline > timedelta():
            # The first call may still land, so "not found" would prove nothing yet.
            headline = f"Waiting for the deadline of {write.skill}, to read it back."
            raise Stop(Outcome.later(headline, write.until_deadline))
        resend = write.policy == "resend"
        taken, since, timeout = self._with_deadline(
            lambda tx, timeout: writes.take_over(tx, self._run, write, timeout * resend)
        )
        if taken is None:
            raise Stop(waiting)
        reply = self._call(taken, since, timeout, reconcile=not resend)
        if not resend and reply.status == "ok" and reply.value is None:
            return self._claim.query(lambda db: writes.settle(db, taken, "void"))
        # A refusal here speaks for this call alone, not for the first one.
        return self._record(taken, _STATES[reply.status] if reply.succeeded else "pending", reply)

    def _with_deadline(
        self, record: Callable[[Transaction, timedelta], T]
    ) -> tuple[T, float, float]:
        """The host's clock starts before the stored one, so no call outlives its deadline."""

        def stamped(tx: Transaction) -> tuple[T, float, float]:
            since, timeout = time.monotonic(), self._claim.allow(self._skill.timeout)
            return record(tx, timedelta(seconds=timeout)), since, timeout

        return self._journal.commit_if_free(stamped)

    def _call(self, write: Write, since: float, timeout: float, reconcile: bool = False) -> Reply:
        return self._caller.invoke(
            self._host,
            self._skill,
            write.arguments,
            write.id,
            timeout=timeout,
            since=since,
            reconcile=reconcile,
        )

    def _record(self, write: Write, state: writes.State, reply: Reply) -> Write:
        settle = partial(writes.settle, result=reply.value, error=reply.message or None)
        write = self._claim.query(lambda db: settle(db, write, state), outlasts_lease=True)
        if write.state in ("pending", "void"):
            self._give_up_for_now(write)
        return write

    def _give_up_for_now(self, write: Write) -> NoReturn:
        log.warning("write outcome unknown", skill=write.skill, error=write.error)
        self._park_if_hopeless(write)
        raise Stop(Outcome.later(_unknown(write), backoff(write.tries + 1)))

    def _park_if_hopeless(self, write: Write) -> None:
        # A skill that has since changed its policy no longer vouches for the old call.
        if (
            write.policy == "ask"
            or write.policy != self._skill.policy
            or write.tries >= _MOST_TRIES
        ):
            raise Stop(
                Outcome(
                    state="waiting",
                    reason="unknown_write",
                    headline=_unknown(write),
                    waits_for=write.id,
                )
            )

    def _as_made_before_fresh_start(self, step: NewStep) -> NewStep | None:
        """A run never repeats its own keyed write, even once the key has expired."""
        for made in self._journal.intents.values():
            same = step.key and (made.skill, made.key) == (step.name, step.key)
            earlier = not self._journal.is_current(made.position)
            if same and earlier and made.state in ("done", "unchanged"):
                return replace(step, status="duplicate", result=made.result)
        return None


def _own(step: NewStep, write: Write) -> NewStep:
    if write.state in ("refused", "failed"):
        return replace(step, status="error", error=write.error, result=write.result)
    return replace(step, status="ok" if write.state == "done" else "unchanged", result=write.result)


def _unknown(write: Write) -> str:
    cause = write.error or "Its worker was lost during the call."
    return f"Whether {write.skill} happened is unknown. {cause}"
