"""One seed, from a calm start through the faults to the checks."""

import itertools
import json
import random
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

from matins.errors import DatabaseUnavailable
from tests.chaos.checks import CHECKS
from tests.chaos.evidence import Evidence
from tests.chaos.faults import KINDS, Faults
from tests.chaos.faults.scene import Scene
from tests.chaos.on_call import Operator
from tests.chaos.senders import ALL_DEEDS, Senders
from tests.chaos.workspace import CLOCKS, HOOKS
from tests.support.waiting import wait_for

SECONDS_BETWEEN_FAULTS = 2.2
MOST_WAITING = 150
EVENTS_BETWEEN_CANCELS = 50
SECONDS_TO_SETTLE = 240
NEIGHBOURS_A_DEED = 8
HARMED = """SELECT concat_ws(' ', job, id, state, reason, 'in attempt', attempts) FROM runs
            WHERE job <> 'rogue' AND (attempts > 1
                OR state <> 'done' AND reason IS DISTINCT FROM 'daily_limit'
                OR EXISTS (SELECT FROM steps WHERE run_id = runs.id AND status = 'error'))"""
COUNTS = """SELECT count(*) FILTER (WHERE state <> 'skipped') AS admitted,
                   count(*) FILTER (WHERE state = 'failed' AND job <> 'rogue'
                       OR state IN ('queued', 'running') AND job NOT LIKE 'daily.%'
                       OR state = 'waiting' AND reason NOT IN ('unknown_write', 'daily_limit'))
                       AS live,
                   count(*) FILTER (WHERE state IN ('queued', 'running')) AS due,
                   (SELECT count(*) FROM outbox WHERE state IN ('pending', 'held')) AS unsent
            FROM runs WHERE parent_id IS NULL"""
BEHIND = "SELECT count(*) FROM schedules WHERE next_slot < to_timestamp(:end)"
TAKEOVERS = "SELECT count(*) FROM run_events WHERE note ~ 'worker [^ ]+ (died|stopped renewing)'"


class Trial:
    def __init__(self, cluster, stack, receiver, seed, jobs=(*HOOKS, *CLOCKS), faults=KINDS):
        self.breaches = {}  # By check.
        self._numbers = itertools.count()  # Of the events.
        self._stack, self._db, self._seed = stack, stack.app.db, seed
        self._idle_clocks = {*CLOCKS} - {*jobs}
        self._senders = Senders(stack, jobs)
        self._operator = Operator(stack, receiver, self._senders)
        self._scene = Scene(cluster, stack, receiver, self._operator)
        self.faults = Faults(self._scene, faults)

    def calm(self):
        """With no fault but the rogue job, so that whatever a neighbour loses is its doing."""
        self._stack.apply(without=CLOCKS)
        chance, numbers = random.Random(f"calm {self._seed}"), itertools.count(-1, -1)
        for deed in chance.sample(ALL_DEEDS * 2, 2 * len(ALL_DEEDS)):
            for each in (deed, *[None] * NEIGHBOURS_A_DEED):
                self._senders.send(next(numbers), chance, each)
            wait_for(lambda: self._attend().live < 30)
        self.settle()
        self.breaches["the rogue job cost its neighbours nothing"] = self._db.values(HARMED)

    def storm(self, runs, faults):
        """Sends events and injects faults until there have been enough of both."""
        self._stack.apply(without=self._idle_clocks)
        started = time.time()
        self._admitted, give_up_at = 0, started + 300 + max(runs / 3, faults * 10)

        def is_enough():
            return self._admitted >= runs and self.faults.are_enough(faults)

        def going():
            return not is_enough() and time.time() < give_up_at

        chance = random.Random(f"faults {self._seed}")
        with ThreadPoolExecutor(20) as threads:
            tasks = [threads.submit(self._send, going)]
            for name in self.faults.deck(chance):
                if any(task.done() and task.exception() for task in tasks):
                    give_up_at = 0
                if not going():
                    break
                tasks.append(
                    threads.submit(self.faults.inject, name, random.Random(chance.random()))
                )
                time.sleep(chance.uniform(0, 2 * SECONDS_BETWEEN_FAULTS))
                # On a slow machine, restarts would otherwise crowd out the runs.
                while going() and self.faults.done.total() - 10 > faults * self._admitted / runs:
                    time.sleep(0.2)
        for task in tasks:
            task.result()
        self._clocks_ran = (started, ended := time.time())
        with suppress(AssertionError):
            wait_for(lambda: not self._db.value(BEHIND, end=ended))
        self._stack.apply(without=CLOCKS)
        self.breaches["it was as large as was asked"] = [] if is_enough() else ["it was not"]

    def check(self):
        """With the unknown writes waiting for a person, and again once the person has come."""
        while True:
            self._evidence = evidence = self._evidence_at_rest()
            for name, check in CHECKS.items():
                found = [*self.breaches.get(name, ()), *check(evidence)]
                self.breaches[name] = list(dict.fromkeys(found))
            if not self._operator.resolve_truthfully():
                break
        waiting = (run.id for run in evidence.runs.values() if run.reason == "unknown_write")
        self.breaches["no run waited on once its write was settled"] = list(waiting)

    def evidence(self):
        return Evidence(self._scene, self._senders, self._clocks_ran)

    def _evidence_at_rest(self):
        """A run that is out of budget wakes each minute to look, and may do so just then."""
        while True:
            settled, evidence = self.settle(), self.evidence()
            states = {run.state for run in evidence.runs.values()}
            if not settled or states.isdisjoint(("queued", "running")):
                return evidence

    def figures(self):
        evidence, operator = self._evidence, self._operator
        runs = [run for run in evidence.runs.values() if run.state != "skipped"]
        return Counter(
            {
                "runs": len(runs),
                "faults": self.faults.done.total(),
                "writes": evidence.receiver.effects.total(),
                "findings": sum(len(m["findings"]["new"]) for m in _once_each(evidence.messages)),
                "takeovers": self._db.value(TAKEOVERS),
                "cancelled": sum(run.state == "cancelled" for run in runs),
                "out of budget": sum(run.reason == "daily_limit" for run in runs),
                "retried by hand": len(operator.failures),
                "settled by hand": operator.resolved,
                "late calls": len(evidence.late_calls),
            }
        )

    def save_evidence(self, folder):
        """Beside the logs, for whoever looks into a breach."""
        receiver, server = self._scene.receiver, self._scene.cluster.postgres.primary
        for name, rows in (("calls", map(vars, receiver.calls)), ("messages", receiver.messages)):
            (folder / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        subprocess.run([server.program("pg_dump"), "-f", folder / "database.sql", server.url])

    def _send(self, going):
        chance = random.Random(f"events {self._seed}")
        for number in itertools.takewhile(lambda _: going(), self._numbers):
            self._senders.send(number, chance)
            if number % EVENTS_BETWEEN_CANCELS == 0:
                self._operator.cancel_one()
            while number % 10 == 0 and going():
                with suppress(DatabaseUnavailable):
                    self._admitted = (counts := self._attend()).admitted
                    if counts.live < MOST_WAITING:
                        break
                time.sleep(0.2)

    def _attend(self):
        self._operator.attend()
        return self._db.row(SimpleNamespace, COUNTS)

    def settle(self):
        """Whether all came to rest. Whatever has not is for the checks to report."""
        give_up_at, quiet = time.monotonic() + SECONDS_TO_SETTLE, 0
        while quiet < 3 and time.monotonic() < give_up_at:
            counts = self._attend()
            quiet = 0 if counts.live or counts.due or counts.unsent else quiet + 1
            time.sleep(0.5)
        return quiet == 3


def _once_each(messages):
    return {message["id"]: message for message in messages}.values()
