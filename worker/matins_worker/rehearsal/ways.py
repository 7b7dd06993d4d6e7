"""The two ways to rehearse a job. The real database is only ever read."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from typing import Any

from matins.errors import MatinsError
from matins.fleet import Fleet
from matins.redaction import redact_data
from matins.runs.admission import check_firing
from matins.runs.firing import Firing
from matins.store.execution import lookups, writes
from matins.store.execution.runs import Run
from matins.store.register.jobs import require_known
from matins.workspace.job_files import JobFile
from matins_worker.rehearsal.cases import past_case, present_case
from matins_worker.rehearsal.compare import Comparison, compare
from matins_worker.rehearsal.records import record_of
from matins_worker.rehearsal.replaying import Replay
from matins_worker.rehearsal.studio import Studio, studio
from matins_worker.rehearsal.understudies import DryRun


def runs_to_replay(fleet: Fleet, job: str, last: int) -> list[Run]:
    require_known(fleet.db, job)
    if not (found := lookups.replayable(fleet.db, job, last)):
        which = "run with a verdict" if last else "pinned run"
        raise MatinsError(f"{job} has no {which} to replay. Try it with `matins run --dry-run`.")
    return found


def replay(
    fleet: Fleet, room: Studio, past: Sequence[Run], at_once: int, on_interrupt: Callable[[], None]
) -> Generator[Comparison, None, None]:
    def one(run: Run) -> Comparison:
        record = record_of(fleet.db, run)
        return compare(record, room.perform(Replay(past_case(run), record)))

    threads = ThreadPoolExecutor(at_once)
    try:
        yield from threads.map(one, past)
    except KeyboardInterrupt:
        on_interrupt()
        raise
    finally:
        room.stop()
        threads.shutdown(cancel_futures=True)


def dry_run(
    fleet: Fleet,
    file: JobFile,
    input: Any,
    key: str | None,
    slot: datetime | None,
    *,
    embedded: bool,
) -> dict[str, Any]:
    check_firing(Firing(trigger="manual", input=input, key=key), fleet.settings)
    with studio(fleet.settings, file, model=None, budget=None, embedded=embedded) as room:
        case = present_case(fleet.db, file.name, redact_data(input), key, slot)
        understudy = DryRun(case, partial(writes.holding_key, fleet.db, file.name))
        record = room.perform(understudy)
    facts = ("job", "state", "verdict", "reason", "headline", "details", "output", "tokens", "cost")
    calls = [step for step in record.steps if step.kind != "model"]
    shown = ("kind", "name", "arguments", "key", "status", "result", "error")
    return {name: getattr(record.run, name) for name in facts} | {
        "prompts": redact_data(understudy.prompts),
        "calls": [{name: getattr(step, name) for name in shown} for step in calls],
        "writes": [{"skill": step.name, "arguments": step.arguments} for step in record.writes],
        "questions": [{"step": q.step, "message": q.message} for q in understudy.asked],
    }
