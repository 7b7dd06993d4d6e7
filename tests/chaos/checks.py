"""The promises, held against the receiver's ledger. Each check yields what breaks it."""

import base64
import json
import re
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from itertools import groupby
from types import SimpleNamespace

from tests.chaos.workspace import CLOCKS, LIMITS, LOCK_NAMES, ROGUE_TOKEN, effects_of

RUNS = "SELECT id, job, key, slot, state, verdict, reason FROM runs WHERE parent_id IS NULL"
ORPHANS = """SELECT child.id FROM runs child JOIN runs parent ON parent.id = child.parent_id
             WHERE child.finished_at IS NULL AND parent.finished_at IS NOT NULL"""
CLAIMS = """SELECT job, key, actor, extract(epoch FROM min(at))::float8 AS at FROM run_events
            JOIN (SELECT id AS run_id, coalesce(parent_id, id) AS id FROM runs) own USING (run_id)
            JOIN runs ON runs.id = own.id WHERE kind = 'claimed' GROUP BY job, key, actor"""
# Celery and uvicorn report what escapes from Matins's code.
OWN_LOGGERS = (None, "celery.app.trace", "uvicorn.error")
STEPS = "SELECT result::text, extract(epoch FROM finished_at)::float8 AS at FROM steps"

RESULTS = """SELECT arguments->>'strand' AS strand, result::text FROM steps
             WHERE kind IN ('read', 'write') AND result::text LIKE '%serial-%'"""
STORED_TEXT = """SELECT steps::text FROM steps JOIN runs ON id = run_id WHERE job = 'rogue'
                 UNION ALL SELECT runs::text FROM runs WHERE job = 'rogue'
                 UNION ALL SELECT text FROM logs"""


class Evidence:
    def __init__(self, stack, receiver, senders, thaws, clocks_ran):
        db = stack.app.db
        self.runs = {(run.job, run.key): run for run in db.rows(SimpleNamespace, RUNS)}
        self._stack, self._receiver, self._senders = stack, receiver, senders
        self._clocks_ran = clocks_ran
        self._logs = list(stack.logs.glob("*.log"))
        # When each answer of the receiver's became a recorded step.
        self._recorded = {
            int(serial): step.at
            for step in db.rows(SimpleNamespace, STEPS)
            for serial in re.findall(r"serial-(\d+)\.", step.result or "")
        }
        self._woken = _first_after_thaws(receiver.calls, thaws, db.rows(SimpleNamespace, CLAIMS))
        self.stragglers = set()

    def checks(self):
        return {
            "every run ends, or waits for a person": self.endings,
            "no slot or event is missing or doubled": self.firings,
            "no write took effect twice": self.repeated_writes,
            "a verdict matches the writes": self.verdicts,
            "no recorded step ran again": self.repeated_steps,
            "no two runs overlapped under a lock name": self.overlaps,
            "no job got another's result or surroundings": self.isolation,
            "the rogue job's secret was masked": self.secrets,
            "no limit was passed": self.limits,
            "every due notification arrived": self.notifications,
            "no process failed by itself": self.crashes,
        }

    def endings(self):
        for run in self.runs.values():
            allowed = [("done", None), ("waiting", "unknown_write")]
            allowed += [("failed", run.reason), ("done", "bad_output")] * (run.job == "rogue")
            allowed += [("failed", "worker_lost"), ("failed", "model_error")]
            allowed += [("skipped", "overlap")] * (run.job == "clock-skip")
            # A skill whose host is killed before its write begins is an error to the model.
            allowed += [("done", "agent"), ("done", f"{run.job[5:-1]}_limit")]
            if (run.state, run.reason) not in allowed:
                yield f"{run.job} {run.id} is {run.state} ({run.reason})"
        honest = [run for run in self.runs.values() if run.job != "rogue"]
        lost = [run for run in honest if run.state == "failed" or run.reason == "agent"]
        if len(lost) > len(honest) / 100:
            yield f"{len(lost)} runs failed or gave up"
        yield from (f"{id} outlived its parent" for id in self._stack.app.db.values(ORPHANS))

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
                skipped = (job, slot) in self.runs and self.runs[job, slot].state == "skipped"
                if ((job, slot) in seen) == skipped:
                    yield f"the slot {slot} of {job} {'ran, though skipped' * skipped or 'is lost'}"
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
            idle = run.verdict == "no-op" and run.job != "rogue"
            if idle or (run.reason == "agent" and made[name]):
                yield f"{name} is {run.verdict}, with the writes {made[name]}"

    def repeated_steps(self):
        calls = self._receiver.calls
        if not self._recorded:
            yield "no answer was found in the journal, so this proves nothing"
        latest_first = sorted(self._recorded.items(), key=lambda pair: -pair[1])
        recorded = {(calls[n].strand, calls[n].n): at for n, at in latest_first}
        for call in calls:
            if call.at > recorded.get((call.strand, call.n), call.at):
                if call.serial in self._woken:
                    self.stragglers.add(call.serial)
                else:
                    yield f"{call} came after its step was recorded"

    def overlaps(self):
        """Only a run that has waited for a person may come back after another has had the name."""
        asked = ("approval", "unknown_write")
        waited = {each["run"] for each in self._receiver.messages if each["event"] in asked}
        by_name = defaultdict(list)
        for call in self._receiver.calls:
            job, key = _run_of(call)
            if names := LOCK_NAMES.get(job):
                keys = by_name[job, int(key) % names if names > 1 else 0]
                if call.serial not in self._woken:
                    keys.append(key)
                elif keys[-1:] != [key] and key in keys:
                    self.stragglers.add(call.serial)
        for (job, _), keys in by_name.items():
            for key, stretches in Counter(key for key, _ in groupby(keys)).items():
                if stretches > 1 and self.runs[job, key].id not in waited:
                    yield f"another run executed in the middle of {job} {key}"

    def isolation(self):
        yield from (f"{call} met what another job left" for call in self._receiver.littered)
        for step in self._stack.app.db.rows(SimpleNamespace, RESULTS):
            call = self._receiver.calls[int(re.search(r"serial-(\d+)", step.result)[1])]
            if call.strand != step.strand or call.what == "model":
                yield f"{step.strand} was given the answer to {call}"

    def secrets(self):
        places = {log.name: log.read_text(errors="replace") for log in self._logs}
        places["the database"] = str(self._stack.app.db.values(STORED_TEXT))
        places["the messages"] = str(self._receiver.messages)
        forms = (ROGUE_TOKEN, base64.b64encode(ROGUE_TOKEN.encode()).decode()[:24])
        yield from (name for name, text in places.items() if any(form in text for form in forms))
        if "[masked secret] was refused" not in places["the database"]:
            yield "it never leaked it, so this proves nothing"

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
        # Once for each streak, and so at least once.
        heard = {each["job"] for each in self._receiver.messages if each["event"] == "failed"}
        for job in {run.job for run in self.runs.values() if run.state == "failed"} - heard:
            yield f"nobody was told that {job} failed"

    def crashes(self):
        yield from self._stack.crashes
        for log in self._logs:
            for line in log.read_text(errors="replace").splitlines():
                if "Traceback" not in line:
                    continue
                entry = json.loads(line) if line.endswith("}") else {"exception": line}
                trace = entry.get("exception") or entry.get("text", "")
                # A skill may fail, on a receiver that is slow. Its host may not.
                in_a_skill = "text" in entry and ("skills.py" in trace or "rogue.py" in trace)
                if entry.get("logger") in OWN_LOGGERS and not in_a_skill:
                    yield f"{log.name}: {trace.splitlines()[-1:]}"


def _run_of(call):
    return tuple(call.strand.split("|")[:2])


def _first_after_thaws(calls, thaws, claims):
    """A process can freeze between its last look at the epoch and its call. No fence stops that
    one call, so the first in each strand is excused, if the process had the run by then.
    """
    claimed = {(c.job, c.key, int(re.search(r"-(\d+)@", c.actor)[1])): c.at for c in claims}
    first = {}
    for call in calls:
        for at, pid in thaws.get(call.process, ()):
            if claimed.get((*_run_of(call), pid), at) < at <= call.at < at + 2:
                first.setdefault((pid, at, call.strand), call.serial)
    return set(first.values())
