"""Every firing has one run, and it ends."""

from collections import defaultdict
from datetime import UTC, datetime

from tests.chaos.workspace import CLOCKS, DAILY_TOKENS, run_of

ORPHANS = """SELECT child.id FROM runs child JOIN runs parent ON parent.id = child.parent_id
             WHERE child.finished_at IS NULL AND parent.finished_at IS NOT NULL"""
# A run has the default attempts. Faults can use them up, and the operator then retries it.
OUT_OF_ATTEMPTS = ("worker_lost", "set_aside", "model_error", "skill_error")


def endings(evidence):
    for run in evidence.runs.values():
        if not _is_expected(run, evidence.operator):
            yield f"{run.job} {run.id} is {run.state} ({run.reason})"
    for run in evidence.operator.failures.values():
        if not (run.reason in OUT_OF_ATTEMPTS and run.used_its_attempts):
            yield f"{run.job} {run.id} had failed ({run.reason}): {run.headline}"
    yield from (f"{id} outlived its parent" for id in evidence.db.values(ORPHANS))


def _is_expected(run, operator):
    match run.state, run.reason:
        case ("done", None) | ("waiting", "unknown_write"):
            return True
        case ("failed", _) | ("done", "bad_output"):
            return run.job == "rogue"
        case "done", reason:
            return f"over-{reason.removesuffix('_limit')}s" == run.job
        case "waiting", "daily_limit":
            return run.job in DAILY_TOKENS
        case "skipped", "overlap":
            return run.job == "clock-skip"
        case "skipped", "halted":
            # Its time is taken before it reads the switch, so it can precede the halt.
            halts = (it for it in operator.halts if run.headline.endswith(it.note))
            return any(it.job in (None, run.job) and run.created <= it.over for it in halts)
        case "cancelled", "operator":
            return run.id in operator.cancels


def firings(evidence):
    runs, seen = evidence.runs, defaultdict(set)
    for call in evidence.calls:
        seen[run_of(call.strand)] |= {call.run} - {None}
    for name, answered in evidence.senders.runs.items():
        if {getattr(runs.get(name), "id", None)} != answered:
            yield f"the event {name} was answered with {answered}"
    first, last = evidence.clocks_ran
    for job in CLOCKS:
        for second in range(int(first) + 2, int(last) - 1):
            slot = datetime.fromtimestamp(second, UTC).isoformat()
            skipped = (job, slot) in runs and runs[job, slot].state == "skipped"
            if ((job, slot) in seen) == skipped:
                yield f"the slot {slot} of {job} {'ran, though skipped' * skipped or 'is lost'}"
    yield from (f"{name} had the runs {ids}" for name, ids in seen.items() if len(ids) > 1)
