"""The person on call. Each thing that they do is noted, with its time, for the checks."""

import math
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import SimpleNamespace

import tenacity

from matins.db.execution import runs, writes
from matins.db.registry.selection import Selector
from matins.errors import DatabaseUnavailable, MatinsError
from matins.operations import controls, repair, settling

FAILED = """SELECT id, job, reason, headline, extract(epoch FROM finished_at)::float8 AS at,
                   EXISTS (SELECT FROM runs own WHERE runs.id IN (own.id, own.parent_id)
                           AND own.attempts >= own.max_attempts) AS used_its_attempts
            FROM runs WHERE state = 'failed' AND job <> 'rogue' AND parent_id IS NULL"""
NEWEST_AT_WORK = """SELECT coalesce(parent_id, id) AS id FROM runs
                    WHERE worker IS NOT NULL AND trigger <> 'clock' AND job <> 'rogue'
                    ORDER BY claimed_at DESC LIMIT 1"""
patiently = tenacity.Retrying(
    retry=tenacity.retry_if_exception_type(DatabaseUnavailable),
    wait=tenacity.wait_fixed(0.2),
    stop=tenacity.stop_after_delay(120),
    reraise=True,
)


@dataclass
class Halt:
    job: str | None
    note: str  # A slot that it skips quotes this.
    # It was certainly on between these two.
    since: float = math.inf
    until: float = math.inf
    over: float = math.inf


class Operator:
    def __init__(self, stack, receiver, senders):
        self.halts = []
        self.cancels = {}  # By run: when Matins confirmed it, or infinity if it never answered.
        self.failures = {}  # By run and time.
        self.answers = defaultdict(list)  # By run: when a wait for a person had been ended.
        self.resolved = 0
        self._app, self._receiver, self._senders = stack.app, receiver, senders
        self._seen = 0

    def attend(self):
        """Approve what is asked, and retry what has failed."""
        new = self._receiver.messages[self._seen :]
        self._seen += len(new)
        for message in (each for each in new if each["event"] == "approval"):
            self._senders.post(message["approve_url"], data={"name": "chaos"})
            self.answers[message["run"]].append(time.time())
        with suppress(MatinsError):  # Such as a worker that has not let go of it yet.
            for run in self._app.db.rows(SimpleNamespace, FAILED):
                self.failures[run.id, run.at] = run
                self.answers[run.id].append(time.time())
                repair.retry(self._app, run.id, by="chaos")

    def cancel_one(self):
        with suppress(MatinsError):  # It may just have ended.
            if run := self._app.db.value(NEWEST_AT_WORK):
                self.cancels.setdefault(run, math.inf)
                repair.cancel(self._app, run, by="chaos")
                self.cancels[run] = time.time()

    @contextmanager
    def halting(self, job):
        self.halts.append(halt := Halt(job, f"number {len(self.halts)}."))
        patiently(controls.flip, self._app, "halt", Selector(job), note=halt.note, by="chaos")
        halt.since = time.time()
        yield
        halt.until = time.time()
        patiently(controls.flip, self._app, "unhalt", Selector(job), by="chaos")
        halt.over = time.time()

    def resolve_truthfully(self):
        """Each unknown write, from the receiver's own record. Returns how many there were."""
        unknown = writes.unknown(self._app.db)
        time.sleep(max([0, *(write.until_deadline.total_seconds() for write in unknown)]))
        for write in unknown:
            happened = (write.arguments["strand"], write.arguments["n"]) in self._receiver.effects
            settling.resolve(self._app, write.run_id, happened=happened, write_id=write.id, by="me")
            self.answers[runs.get(self._app.db, write.run_id).root_id].append(time.time())
        self.resolved += len(unknown)
        return len(unknown)
