"""The promises, held against the receiver's ledger. Each check yields what breaks it."""

import json
import re
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from itertools import groupby
from types import SimpleNamespace

from tests.chaos.workspace import CLOCKS, LIMITS, LOCK_NAMES, effects_of

RUNS = """SELECT id, job, key, slot, state, verdict, reason, EXISTS (
              SELECT FROM run_events WHERE run_id = runs.id AND kind = 'waiting') AS has_waited
          FROM runs WHERE parent_id IS NULL"""
STEPS = "SELECT result::text, extract(epoch FROM finished_at)::float8 AS at FROM steps"


class Evidence:
    def __init__(self, stack, receiver, senders, thaws, clocks_ran):
        db = stack.fleet.db
        self.runs = {(run.job, run.key): run for run in db.rows(SimpleNamespace, RUNS)}
        self._stack, self._receiver, self._senders = stack, receiver, senders
        self._clocks_ran = clocks_ran
        # When each answer of the receiver's became a recorded step.
        self._recorded = {
            int(serial): step.at
            for step in db.rows(SimpleNamespace, STEPS)
            for serial in re.findall(r"serial-(\d+)\.", step.result or "")
        }
        self._woken = _first_after_thaws(receiver.calls, thaws)
        self.stragglers = 0

    def checks(self):
        return {
            "every run ends, or waits for a person": self.endings,
            "no slot or event is missing or doubled": self.firings,
            "no write took effect twice": self.repeated_writes,
            "a verdict matches the writes": self.verdicts,
            "no recorded step ran again": self.repeated_steps,
            "no two runs overlapped under a lock name": self.overlaps,
            "no limit was passed": self.limits,
            "every due notification arrived": self.notifications,
            "no process failed by itself": self.crashes,
        }

    def endings(self):
        for run in self.runs.values():
            parked = (run.state, run.reason) == ("waiting", "unknown_write")
            if not (parked or run.state == "done" or run.reason in ("worker_lost", "model_error")):
                yield f"{run.job} {run.id} is {run.state} ({run.reason})"

    def firings(self):
        seen = defaultdict(set)
        for call in self._receiver.calls:
            seen[_run_of(call)] |= {call.run} - {None}
        for name, answered in self._senders.runs.items():
            if {getattr(self.runs.get(name), "id", None)} != answered:
                yield f"the event {name} was answered with {answered}"
        first, last = self._clocks_ran
        for job in CLOCKS:
            for second in range(int(first) + 2, int(last) - 1):
                slot = (datetime.fromisoformat("1970-01-01T00Z") + timedelta(0, second)).isoformat()
                if (job, slot) not in seen:
                    yield f"nothing came for the slot {slot} of {job}"
        yield from (f"{name} had the runs {ids}" for name, ids in seen.items() if len(ids) > 1)

    def repeated_writes(self):
        return (f"{write}: {n} times" for write, n in self._receiver.effects.items() if n > 1)

    def verdicts(self):
        made = defaultdict(set)
        for strand, n in self._receiver.effects:
            made[tuple(strand.split("|")[:2])].add((strand, n))
        for name, run in self.runs.items():
            if run.verdict == "acted" and made[name] != effects_of(*name):
                yield f"{name} is acted, with the writes {made[name]}"
            if run.verdict == "no-op" or (run.reason == "agent" and made[name]):
                yield f"{name} is {run.verdict}, with the writes {made[name]}"

    def repeated_steps(self):
        calls = self._receiver.calls
        recorded = {(calls[n].strand, calls[n].n): at for n, at in self._recorded.items()}
        for call in calls:
            if call.at > recorded.get((call.strand, call.n), call.at):
                if call.serial in self._woken:
                    self.stragglers += 1
                else:
                    yield f"{call} came after its step was recorded"

    def overlaps(self):
        """Only a run that has waited for a person may come back after another has had the name."""
        by_name = defaultdict(list)
        for call in self._receiver.calls:
            job, key = _run_of(call)
            if job == "locked" and call.serial not in self._woken:
                by_name[int(key) % LOCK_NAMES].append(key)
        for keys in by_name.values():
            for key, stretches in Counter(key for key, _ in groupby(keys)).items():
                if stretches > 1 and not self.runs["locked", key].has_waited:
                    yield f"another run executed in the middle of locked {key}"

    def limits(self):
        used = {name: Counter() for name in LIMITS}
        for strand, _ in self._receiver.effects.elements():
            used["writes"][strand] += 1
        for call in (call for call in self._receiver.calls if call.what == "model"):
            used["turns"][call.strand] = max(used["turns"][call.strand], call.n // 2 + 1)
            # A reply that was lost with its worker is known to be uncounted. Its prompt is not.
            prompt, reply = call.tokens
            used["tokens"][call.strand] += prompt + reply * (call.serial in self._recorded)
        for name, most in LIMITS.items():
            amounts = {s: n for s, n in used[name].items() if s.startswith(f"over-{name}|")}
            yield from (f"{strand} used {n} {name}" for strand, n in amounts.items() if n > most)
            if not any(run.reason == f"{name[:-1]}_limit" for run in self.runs.values()):
                yield f"no run reached its limit of {name}, so this proves nothing"

    def notifications(self):
        told = defaultdict(set)
        for message in self._receiver.messages:
            told[message["run"], message["event"], message["verdict"]].add(message["id"])
        for run in self.runs.values():
            if run.verdict and len(ids := told[run.id, "verdict", run.verdict]) != 1:
                yield f"the verdict of {run.id} came under {len(ids)} ids"
            if run.reason == "unknown_write" and not told[run.id, "unknown_write", None]:
                yield f"nobody was told of the unknown write of {run.id}"

    def crashes(self):
        yield from self._stack.crashes
        for log in self._stack.logs.glob("*.log"):
            for line in log.read_text(errors="replace").splitlines():
                own = line.startswith("{") and '"exception"' in line and '"logger"' not in line
                if own or line.startswith("Traceback"):
                    cause = json.loads(line)["exception"].splitlines()[-1] if own else line
                    yield f"{log.name}: {cause}"


def _run_of(call):
    return tuple(call.strand.split("|")[:2])


def _first_after_thaws(calls, thaws):
    """A process can freeze between its last look at the epoch and its call. No fence stops that
    one call, so the first in each strand is excused.
    """
    first = {}
    for call in calls:
        if thaw := max((at for at in thaws.get(call.process, ()) if at <= call.at), default=None):
            first.setdefault((call.process, thaw, call.strand), call)
    return {call.serial for (_, thaw, _), call in first.items() if call.at < thaw + 2}
