"""What the checks have to go on. The receiver's ledger and the operator's notes owe nothing to
Matins. Its database is read for what it claims, and for when it recorded each step.
"""

import re
from collections import defaultdict
from types import SimpleNamespace

from tests.chaos.workspace import run_of

RUNS = """SELECT id, job, key, slot, state, verdict, reason, headline,
                 extract(epoch FROM created_at)::float8 AS created,
                 extract(epoch FROM finished_at)::float8 AS ended
          FROM runs WHERE parent_id IS NULL"""
STEPS = """SELECT result::text, extract(epoch FROM finished_at)::float8 AS at FROM steps
           WHERE status <> 'duplicate'"""
CLAIMS = """SELECT root.job, root.key, actor, extract(epoch FROM min(at))::float8 AS at
            FROM run_events JOIN runs own ON own.id = run_id
            JOIN runs root ON root.id = coalesce(own.parent_id, own.id)
            WHERE kind = 'claimed' GROUP BY root.job, root.key, actor"""


class Evidence:
    def __init__(self, scene, senders, clocks_ran):
        self.stack, self.receiver, self.operator = scene.stack, scene.receiver, scene.operator
        self.senders, self.clocks_ran = senders, clocks_ran
        self.db = scene.stack.app.db
        self.runs = {(run.job, run.key): run for run in self.db.rows(SimpleNamespace, RUNS)}
        self.calls, self.messages = self.receiver.calls, self.receiver.messages
        self.logs = {
            log.name: log.read_text(errors="replace") for log in self.stack.logs.glob("*.log")
        }
        # When each answer of the receiver's became a recorded step.
        self.recorded = {
            int(serial): step.at
            for step in self.db.rows(SimpleNamespace, STEPS)
            for serial in re.findall(r"serial-(\d+)\.", step.result or "")
        }
        self.delays = scene.delays
        self.may_be_late = self._first_after(scene.delays)
        self.late_calls = set()  # Those of them that a check had to excuse.

    def process_of(self, worker):
        return self.stack.names[int(re.search(r"-(\d+)@", worker)[1])]

    def _first_after(self, delays):
        """A process can be held up between its last look at the epoch and its call. No fence stops
        that one call, so the first in each strand is excused, if the process had the run before.
        """
        claimed = {
            (claim.job, claim.key, self.process_of(claim.actor)): claim.at
            for claim in self.db.rows(SimpleNamespace, CLAIMS)
        }
        of_process, first = defaultdict(list), {}
        for delay in delays:
            of_process[delay.process].append(delay)
        for call in self.calls:
            for delay in of_process[call.process]:
                since = claimed.get((*run_of(call.strand), call.process), delay.over)
                if since < delay.over <= call.at < delay.until:
                    first.setdefault((delay, call.strand), call.serial)
        return set(first.values())
