"""How a `for_each` grows: 100 items against 1,000, on one real worker. Run `make bench-fan-out`."""

import json
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from matins.embedded.scratch import scratch, server_folder, servers
from matins.fleet import Fleet
from matins.logs import configure_logs
from matins.revisions.apply import apply_jobs
from matins.runs.admission import fire
from matins.runs.firing import Firing
from matins.settings import load_settings
from matins.store.execution import runs
from matins.workspace.job_files import load_jobs
from matins_cli.stack import start_service

SIZES = (100, 1000)
ROUNDS = 5
SKILL = """
from matins import skill

@skill.write(idempotent=True)
def store(row: dict[str, int | str]) -> int:
    return int(row["id"])
"""
# The list is in the input, so that an item which loaded all of it would show.
JOB = {
    "owner": "benchmark",
    "limits": {"writes": max(SIZES)},
    "steps": [
        {"id": "work", "for_each": "input.rows", "skill": "store", "with": {"row": "{{ item }}"}}
    ],
}


def seconds_for(fleet: Fleet, size: int) -> float:
    rows = [{"id": number, "text": "x" * 200} for number in range(size)]
    run = fire(fleet, "fan", Firing(trigger="manual", input={"rows": rows}))
    while not (run := runs.get(fleet.db, run.id)).finished_at:
        time.sleep(0.2)
    if run.output != list(range(size)):
        raise SystemExit(f"the run went wrong: {run.headline}")
    return (run.finished_at - run.created_at).total_seconds()


def main() -> None:
    configure_logs("warning")
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for path, text in (("skills/store.py", SKILL), ("jobs/fan.yaml", json.dumps(JOB))):
            (root / path).parent.mkdir()
            (root / path).write_text(text)
        base = load_settings().replace(workspace=root)
        urls = stack.enter_context(servers(base, stack.enter_context(server_folder())))
        settings = stack.enter_context(scratch(urls, base))
        fleet = stack.enter_context(Fleet(settings))
        apply_jobs(fleet, load_jobs(settings)[0], by="benchmark")
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        stack.callback(start_service(settings, "worker", env={}, **quiet).stop)

        seconds_for(fleet, SIZES[0])  # Starts the skill hosts.
        rounds = [[seconds_for(fleet, size) for size in SIZES] for _ in range(ROUNDS)]
    columns = [*zip(*rounds, strict=True), [large / small for small, large in rounds]]
    for name, values in zip(
        (*(f"{size} items, s" for size in SIZES), "ratio"), columns, strict=True
    ):
        print(f"{name}: {statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})")


if __name__ == "__main__":
    main()
